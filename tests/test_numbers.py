"""Whole numbers: signs, words, colours, turned pictures, pages and confidence."""

import csv
import itertools
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from lenet_jax import read
from lenet_jax.errors import InputError
from lenet_jax.pictures import documents
from lenet_jax.reading import predict
from lenet_jax.reading import text as reading_text
from lenet_jax.reading.decoding import decode_frames
from lenet_jax.synthesis.alphabet import ALPHABET, BLANK, read_as
from tests.scenes import photo, printed, table_of, written

NUMBERS = ["-7.5", "3/4", "12/03/2024", "8:45", "2x(3+4)=14", "0,25", "6.02", "40-18", "+35"]


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_handwritten_signs(rng):
    """A few of MNIST's digits are illegible, so some numbers may be lost, but few unmarked."""
    readings = [(text, read(photo(written(text, rng), rng))) for text in NUMBERS * 4]
    wrong = [r for text, r in readings if "".join(r.lines).replace(" ", "") != text]
    assert len(wrong) <= 4 and sum(not reading.doubtful for reading in wrong) <= 1


@pytest.mark.parametrize(
    "text, expected",
    [
        *((text, text) for text in NUMBERS if "x" not in text),
        ("6\N{MULTIPLICATION SIGN}4÷2", "6x4/2"),
        ("3·14", "3.14"),
        ("Total  42", "? 42"),
        ("12     345", "12 345"),
        ("11111", "11111"),
    ],
)
def test_print(text, expected, rng):
    reading = read(photo(printed(text), rng))
    assert reading.lines == [expected]
    assert [each.label for each in reading.characters] == list(expected.replace(" ", ""))
    assert [each.label for each in reading.digits] == [c for c in expected if c.isdigit()]
    assert reading.doubtful or "?" not in expected


def test_what_each_written_character_is_read_as():
    assert read_as("2*3 max 5x6 1·5 9÷3 7%") == "2x3 ??? 5x6 1.5 9/3 7?"


def test_level_strokes_on_a_canvas_are_no_ruled_line():
    canvas = np.full((300, 800), 255, np.uint8)
    for x in range(100, 600, 130):
        cv2.polylines(canvas, [np.int32([(x, 80), (x + 105, 80), (x + 45, 220)])], False, 0, 8)
    assert read(canvas).lines == ["7777"]


@pytest.mark.parametrize("second", [(150, 150, 150), (255, 150, 30), (130, 190, 240)])
def test_a_change_of_ink_within_a_line(second, rng):
    ink = printed("472935")
    half, paper = ink.shape[1] // 2, (255, 255, 255)
    parts = photo(ink[:, :half], rng, paper, (0, 0, 0)), photo(ink[:, half:], rng, paper, second)
    assert read(np.hstack(parts)).lines == ["472935"]


@pytest.mark.parametrize("paper, pen", [((0, 130, 0), (255, 0, 0)), ((255,) * 3, (255, 255, 0))])
def test_ink_that_is_as_bright_as_its_paper(paper, pen, rng):
    assert read(photo(printed("58.3"), rng, paper, pen)).lines == ["58.3"]


def test_small_lines_on_a_large_page(rng):
    lines = ["".join(map(str, rng.integers(10, size=12))) for _ in range(5)]
    ink, page = printed("\n".join(lines), 30), np.zeros((4000, 3000), np.float32)
    page[400 : 400 + len(ink), 500 : 500 + ink.shape[1]] = ink
    assert read(photo(page, rng)).lines == lines


@pytest.mark.parametrize("turns", range(4))
def test_turned_pictures_are_read_upright_with_boxes_in_the_original(turns, rng):
    ink = np.pad(printed("18639\n47.25"), ((0, 90), (0, 200)))
    reading = read(photo(np.rot90(ink, -turns), rng))
    assert (reading.lines, reading.turned) == (["18639", "47.25"], 90 * turns)
    covered = np.zeros(np.rot90(ink, -turns).shape, bool)
    for left, top, right, bottom in (each.box for each in reading.characters):
        covered[top:bottom, left:right] = True
    assert ink[np.rot90(covered, turns)].sum() > 0.8 * ink.sum() and covered.mean() < 0.1


@pytest.mark.parametrize("turns, expected", [(0, "66"), (2, "99")])
def test_where_both_ways_make_sense_the_given_one_is_kept(turns, expected, rng):
    assert read(photo(np.rot90(printed("66"), turns), rng)).lines == [expected]


def test_no_digit_of_a_column_is_silently_left_out(rng):
    """A close column looks much like one line that runs down the page."""
    complete = 0
    for digits in rng.integers(10, size=(20, 8)):
        inks = [written(str(digit), rng, 40)[23:-23] for digit in digits]
        sides = [(160 - ink.shape[1]) // 2 for ink in inks]
        column = [
            np.pad(i, ((0, 0), (s, s + 1)))[:, :160] for i, s in zip(inks, sides, strict=True)
        ]
        reading = read(photo(np.pad(np.vstack(column), 40), rng))
        assert len(reading.lines) == 8 or reading.doubtful
        complete += len(reading.lines) == 8
    assert complete >= 18


def test_doubt_about_which_way_up_counts_once_for_a_page(rng, monkeypatch):
    picture = photo(printed("18639\n47.25\n3502"), rng)
    sure, set_upright = read(picture), reading_text.set_upright
    monkeypatch.setattr(
        reading_text, "set_upright", lambda *given: set_upright(*given)._replace(sureness=0.9)
    )
    unsure = read(picture)
    for before, after in zip([sure, *sure.found], [unsure, *unsure.found], strict=True):
        assert after.confidence == pytest.approx(0.9 * before.confidence)


def test_an_empty_box_a_letter_and_a_sign_are_no_digit(rng):
    box = photo(table_of([[""]], (110, 110)), rng)
    assert read(box).lines == []
    for picture in (box, *(photo(printed(text, 80), rng) for text in "AKM+=")):
        assert predict(picture).label is None


def test_chars_and_pattern(rng):
    picture = photo(printed("-7.5"), rng)
    assert not read(picture).doubtful
    limited = read(picture, chars="0123456789")
    assert limited.lines[0].replace(" ", "") == "75" and limited.found[0].confidence < 0.1
    assert not read(photo(printed("75"), rng), chars="0123456789").doubtful
    assert [read(picture, pattern=p).doubtful for p in (r"\d{5}", r"-?\d\.\d")] == [True, False]
    for wrong in ({"chars": "abc"}, {"pattern": "("}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            read(picture, **wrong)


def test_a_characters_confidence_is_ctcs_sum_over_alignments(rng):
    frames = np.full((1, 4, BLANK + 1), 0.0)
    frames[0][:, [3, 8, BLANK]] = [[0.1, 0.1, 0.8], [0.6, 0.3, 0.1], [0.3, 0.1, 0.6], [0.1, 0, 0.9]]
    sums = {"3": 0.0, "8": 0.0}
    for path in itertools.product([3, 8, BLANK], repeat=4):
        text = "".join(ALPHABET[c] for c, _ in itertools.groupby(path) if c != BLANK)
        sums[text] = sums.get(text, 0) + frames[0, range(4), path].prod()
    (found,), _ = decode_frames(frames, ALPHABET)
    assert found.label == "3" and found.confidence == pytest.approx(sums["3"])
    assert found.probabilities["8"] == pytest.approx(sums["8"])


def test_one_confidence_wherever_it_is_shown(cli, rng):
    photo(written("-31.4", rng), rng).save("a.png")
    reading = read("a.png")
    record = json.loads(cli("read", "a.png", "--json", "--csv", "a.csv").out)
    (row,) = csv.DictReader(Path("a.csv").read_text().splitlines())
    shown = record["confidence"], *record["line_confidence"], float(row["confidence"])
    assert shown == pytest.approx([reading.confidence] * 3, abs=1e-5)
    assert f"({reading.confidence:.1%}" in cli("read", "a.png").out and row["text"] == "-31.4"
    assert [c["box"] for c in record["characters"]] == [list(c.box) for c in reading.characters]


def test_with_a_run_the_confidence_is_the_runs_own(quick, rng):
    reading = read(photo(written("2.5", rng), rng), quick)
    assert reading.lines == ["2.5"]
    for digit in reading.digits:
        assert digit.confidence == pytest.approx(quick.classify(digit.crop[..., None]).max())


@pytest.mark.parametrize("name", ["pages.tif", "pages.PDF"])
def test_every_page_is_read_and_skipped_files_are_counted(cli, rng, name, monkeypatch):
    Path("in").mkdir()
    first, second = (photo(printed(text), rng) for text in ("4729", "8350"))
    first.save(f"in/{name}", save_all=True, append_images=[second], resolution=100)
    Path("in/notes.docx").touch()
    result = cli("read", "in", "--json", "--csv", "out.csv")
    pages = [(r["page"], r["lines"]) for r in map(json.loads, result.out.splitlines())]
    assert pages == [(1, ["4729"]), (2, ["8350"])] and "skipped 1 file" in result.err
    assert [r["page"] for r in csv.DictReader(Path("out.csv").read_text().splitlines())] == [*"12"]
    assert [(line.text, line.page) for line in read(f"in/{name}").found] == [
        ("4729", 1),
        ("8350", 2),
    ]
    assert "page 2: several digits" in cli("predict", f"in/{name}").out
    monkeypatch.setattr(documents, "MAX_PAGES", 1)
    assert "limit of 1 pages" in cli("read", "in", status=1).err


def test_a_damaged_and_a_locked_pdf(cli):
    Path("bad.pdf").write_text("%PDF-1.4 and no more")
    Image.new("L", (99, 99)).save("locked.pdf")
    secret = b"<" + b"ab" * 32 + b">"
    lock = b"/Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O %s /U %s>> /Root" % (secret, secret)
    Path("locked.pdf").write_bytes(Path("locked.pdf").read_bytes().replace(b"/Root", lock))
    bad, locked = cli("table", "bad.pdf", "locked.pdf", "--csv", "x.csv", status=1).err.splitlines()
    assert "damaged" in bad and "is locked" in locked and not Path("x.csv").exists()


def test_small_writing_beside_large_and_the_figure_of_a_large_colour_photo(cli, rng):
    page = np.zeros((1600, 2000), np.float32)
    for top, ink in ((200, printed("2345", 60)), (900, printed("7723", 12))):
        page[top : top + len(ink), 300 : 300 + ink.shape[1]] = ink
    photo(page, rng).save("a.png")
    assert json.loads(cli("read", "a.png", "--json", "--explain", "b.png").out)["lines"] == [
        "2345",
        "7723",
    ]


def test_writing_across_the_rest_makes_the_picture_doubtful(rng):
    page, aside = (
        np.pad(printed("123456\n789012\n345678"), ((0, 60), (0, 300))),
        np.rot90(printed("34572")),
    )
    page[: len(aside), -aside.shape[1] :] = aside
    reading = read(photo(page, rng))
    assert len(reading.lines) == 3 and reading.doubtful and "not read" in reading.note


@pytest.mark.parametrize("text", ["-7", "(5", "A7"])
def test_a_digit_beside_a_sign_is_no_lone_digit(text, rng):
    assert predict(photo(printed(text, 60), rng)).label is None


def test_a_comma_that_is_ruled_out_is_no_sure_point(rng):
    assert read(photo(printed("1,234"), rng), chars="0123456789.").doubtful
