"""What the line network can read, and which of its characters each written one counts as."""

SPACE, OTHER = " ", "?"
ALPHABET = f"0123456789.,-+/:x=(){OTHER}{SPACE}"
BLANK = len(ALPHABET)
"""CTC's class for a place at which no character is centred."""

TIMES, STAR, DIVIDED, RAISED_POINT = "\N{MULTIPLICATION SIGN}", "*", "÷", "·"
_SAME = {TIMES: "x", STAR: "x", DIVIDED: "/", RAISED_POINT: ".", "\N{MINUS SIGN}": "-"}


def read_as(written: str) -> str:
    """Each character as the reader gives it. An `x` beside a letter is itself a letter."""
    padded = f" {written} "
    return "".join(
        OTHER
        if own == "x" and (before + after).strip("x0123456789.,-+/:=() ").isalpha()
        else _SAME.get(own, own if own in ALPHABET else OTHER)
        for before, own, after in zip(padded, written, padded[2:], strict=False)
    )
