"""What people write: amounts, dates, times, sums, and the words and marks around them."""

import random
import string

from lenet_jax.synthesis.alphabet import DIVIDED, RAISED_POINT, STAR, TIMES

_DIGITS = string.digits * 2 + "1"
"""Ones come more often than their share, since they are the easiest to miss."""
_WORDS = (  # noqa: SIM905
    "Total Sum Date Name No Time Score Mass Price Qty Amount Year Day Item Page Mean Temp Room "
    "of to is in at on or and the kg cm ml mm min max pm am Jan Oct Sep ok yes no Box Size Tel"
).split()
_MARKS = "?%#<>\N{CHECK MARK}\N{CHECK MARK}\N{WHITE SQUARE}\N{BLACK SQUARE}\N{RIGHTWARDS ARROW}"
_UNLIKE_DIGITS = "AaBCcDdEeFfGHhKkMmNnPpRrTUuVvWwYy$&@£€\N{WHITE UP-POINTING TRIANGLE}"
"""Only these stand alone, since outside a word nothing tells an O from a 0, or an S from a 5."""

KINDS = {
    "digit": 5, "integer": 24, "decimal": 16, "amount": 12, "date": 6, "time": 6, "sum": 14,
    "medley": 3, "word": 8, "mark": 2, "labelled": 5, "repeats": 3, "list": 2,
}  # fmt: skip
"""How often each kind is written."""


def some_kind(rng: random.Random) -> str:
    """One of `KINDS`."""
    return rng.choices(list(KINDS), list(KINDS.values()))[0]


def some_text(kind: str, rng: random.Random) -> str:
    """A text of that kind. Its digits are independent, so that none can be guessed."""

    def digits(least: int, most: int) -> str:
        return "".join(rng.choices(_DIGITS, k=rng.randint(least, most)))

    def one(*choices: str) -> str:
        return rng.choice(choices)

    match kind:
        case "digit":
            return digits(1, 1)
        case "integer":
            return one(*[""] * 12, "-", "+") + digits(rng.randint(1, 2), rng.choice([3, 5, 6, 10]))
        case "decimal":
            point = one(".", ".", ".", ",", ",", RAISED_POINT)
            return one(*[""] * 5, "-") + digits(rng.random() < 0.93, 3) + point + digits(1, 3)
        case "amount":
            groups = [one(digits(3, 3), digits(3, 3), digits(1, 1) + "00", "000") for _ in "ab"]
            amount = one(".", ".", ",", ",", " ", "").join(
                [digits(1, 3), *groups[rng.random() < 0.8 :]]
            )
            return amount + one(*[""] * 8, ".", ".", ".-", ".-", "-", ",-", "=", "=", ".=")
        case "date":
            parts = [digits(1, 2), digits(1, 2), one(digits(2, 2), digits(4, 4))]
            return one("/", "/", "-", ".").join(
                parts[: rng.choice([2, 3, 3])][:: rng.choice([1, -1])]
            )
        case "time":
            return f"{digits(1, 2)}:{digits(2, 2)}" + one(*[""] * 5, f":{digits(2, 2)}")
        case "sum":
            gap, signs = one("", "", "", " "), [*"++--/=", one(TIMES, STAR, STAR), TIMES, DIVIDED]
            text = digits(1, 2)
            for _ in range(rng.randint(1, 3)):
                text = f"({text})" if len(text) > 2 and rng.random() < 0.4 else text
                parts = text, rng.choice(signs), digits(1, rng.choice([1, 2, 3]))
                text = gap.join(parts[:: rng.choice([1, -1])])
            return text
        case "medley":
            signs = string.digits * 2 + ".,-+/:=()1" + TIMES
            return digits(1, 1) + "".join(rng.choices(signs, k=rng.randint(1, 6)))
        case "repeats":
            run = [one(*string.digits, *"0011+" + TIMES)] * rng.randint(1, 6)
            return one("", "", " ").join(run) + digits(0, 1)
        case "list":
            return one(", ", ", ", ",", ". ").join(digits(1, 3) for _ in range(rng.randint(2, 3)))
        case "word":
            sounds = (one(*"bcdfghjklmnprstvwzslnrtq") + one(*"aeiouaeuyé") for _ in range(4))
            word = one(rng.choice(_WORDS), "".join(sounds)[rng.randint(0, 1) : rng.randint(4, 8)])
            return one(word, word, word.capitalize(), word.upper())
        case "mark":
            return one(*_MARKS, *_MARKS, *_UNLIKE_DIGITS)
    number, word = some_text(one("integer", "decimal"), rng), some_text("word", rng)
    unit, sign = one("%", "kg", "cm", "m", "h", "€"), one(*"$£€#AN")
    return one(
        f"{word} {number}", f"{word}: {number}", f"{number} {word}", number + unit, sign + number
    )
