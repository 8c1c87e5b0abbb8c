import json
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pytest
from PIL import Image

from lenet_jax import read, read_table
from lenet_jax.output.spreadsheets import Sheet, grids_to_csv, grids_to_xlsx
from tests.scenes import photo, printed, table_of, written

ROWS = [["12.5", "", "-7.5"], ["308", "4/5", ""], ["", "0042", "9"], ["66.1", "75", "23:40"]]


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def warped(ink, move):
    ys, xs = np.indices(ink.shape, np.float32)
    return cv2.remap(ink, *map(np.float32, move(xs, ys)), cv2.INTER_LINEAR)


VIEWS = {
    "flat": lambda ink: ink,
    "tilted": lambda ink: np.asarray(Image.fromarray(ink).rotate(11, Image.BILINEAR, expand=True)),
    "in perspective": lambda ink: warped(
        ink, lambda x, y: (345 + (x - 345) * (1.15 - y / 2000), y)
    ),
    "bent": lambda ink: warped(ink, lambda x, y: (x, y + 14 * np.sin(x / 170))),
    "cut off": lambda ink: ink[66:, :-70],
    "sideways": np.rot90,
    "upside down": lambda ink: ink[::-1, ::-1],
    "large": lambda ink: cv2.resize(ink, None, fx=5, fy=5),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_ruled_table(view, rng):
    (table,) = read_table(photo(VIEWS[view](table_of(ROWS)), rng))
    assert table.rows == ROWS


def test_corners_are_each_cells_own(rng):
    (table,) = read_table(photo(table_of(ROWS), rng))
    expected = np.array([[250, 130], [440, 130], [440, 200], [250, 200]]) + 1
    np.testing.assert_allclose(table.corners[1, 1], expected, atol=4)


def test_a_handwritten_table(rng):
    rows = [[f"{rng.integers(100)}.{rng.integers(10)}" for _ in range(4)] for _ in range(8)]
    (table,) = read_table(photo(table_of(rows, write=lambda text: written(text, rng, 34)), rng))
    wrong = np.array(table.rows) != np.array(rows)
    assert wrong.sum() <= 3 and (wrong & ~np.array(table.doubtful)).sum() <= 1


def test_columns_without_rules(rng):
    (table,) = read_table(photo(table_of(ROWS, ruled=False), rng))
    assert table.rows == ROWS


def test_the_boxes_of_a_form(rng):
    boxes = [["4", "", "1", "7", "1"]]
    assert [table.rows for table in read_table(photo(table_of(boxes, (60, 60)), rng))] == [boxes]


def test_words_merged_cells_and_two_tables(rng):
    first = [["Mass", "Time", "Room"], ["1234567890", "", "5"], ["3", "2", "81"]]
    ink = np.vstack([table_of(first, missing=[(1, 1)]), table_of(ROWS)])
    assert [table.rows for table in read_table(photo(ink, rng))] == [[["?"] * 3, *first[1:]], ROWS]


def test_read_gives_a_tables_numbers_and_not_its_borders(rng):
    assert read(photo(table_of(ROWS), rng)).lines == [" ".join(filter(None, row)) for row in ROWS]


def test_the_command(cli, rng):
    for name in "ab":
        photo(table_of(ROWS), rng).save(f"{name}.png")
    Image.new("L", (300, 200), 255).save("blank.png")
    out = cli(
        "table", "a.png", "--csv", "one.csv", "--explain", "why.png", "--pattern", r"[\d.]+"
    ).out
    assert "4 x 3 cells" in out and "-7.5*" in out and Image.open("why.png").width > 1000
    assert Path("one.csv").read_text().splitlines() == [",".join(row) for row in ROWS]
    out = cli("table", "a.png", "blank.png", "b.png", "--json", "--xlsx", "all.xlsx").out
    first, blank, _ = map(json.loads, out.splitlines())
    (table,) = first["tables"]
    assert (first["path"], first["page"], table["rows"], blank["tables"]) == ("a.png", 1, ROWS, [])
    assert {np.shape(table[name])[:2] for name in ("doubtful", "confidence", "corners")} == {(4, 3)}
    values = list(openpyxl.load_workbook("all.xlsx").active.values)
    assert values[0] == ("a.png", 12.5, None, -7.5) and values[5] == ("b.png", *values[0][1:])
    assert values[4][:2] == ("blank.png", "no table found")


def test_only_what_is_unambiguous_becomes_a_number_and_nothing_a_formula(tmp_path):
    numbers = {
        "-7.5": -7.5,
        "0": 0,
        "8,06": 8.06,
        ".39": 0.39,
        "0.125": 0.125,
        "9" * 15: 10**15 - 1,
    }
    texts = ["1,234", "1.234", "007", "9" * 16, "=2+3", "+41", "-2+3", "3/4", "1 2", "-", "5.", "?"]
    sheet = Sheet("", [[*numbers, *texts]], [[text == "007" for text in [*numbers, *texts]]])
    (tmp_path / "a.xlsx").write_bytes(grids_to_xlsx([sheet]))
    (cells,) = openpyxl.load_workbook(tmp_path / "a.xlsx").active.rows
    assert [cell.value for cell in cells] == [*numbers.values(), *texts]
    assert {cell.data_type for cell in cells} == {"n", "s"}
    assert [cell.value for cell in cells if cell.fill.fill_type] == ["007"]
    row = ["-7.5", "=2+3", "-2+3", "007"]
    assert grids_to_csv([Sheet("", [row], [[False] * 4])]) == b"-7.5,'=2+3,'-2+3,007\n"


def test_a_title_and_a_sparse_column_without_rules(rng):
    rows = [[f"{i}2", f"3{i}", "57" * (i == 2)] for i in range(1, 7)]
    ink, title = table_of(rows, ruled=False), printed("Results of the whole year", 24, 10)
    ink[: len(title), 100 : 100 + title.shape[1]] = title
    (table,) = read_table(photo(ink, rng))
    assert table.rows[1:] == rows


def test_tables_without_rules_on_both_sides_of_a_ruled_one(rng):
    rows = [["12", "34"], ["56", "78"], ["90", "21"]]
    ink = np.vstack([table_of(rows, ruled=ruled) for ruled in (False, True, False)])
    assert [table.rows for table in read_table(photo(ink, rng))] == [rows] * 3


@pytest.mark.parametrize("rows", [[[""] * 3] * 3, [["42"]]])
def test_an_empty_grid_and_a_single_box(rows, rng):
    assert [table.rows for table in read_table(photo(table_of(rows), rng))] == [rows]


def test_a_cell_of_sideways_writing_is_not_taken_for_empty(rng):
    rows = [["12", "345"], ["67", "89"], ["10", "22"]]
    ink = table_of(rows, (130, 190), write=lambda t: np.rot90(printed(t, 28, 2), t == "345"))
    (table,) = read_table(photo(ink, rng))
    assert (table.rows[0], table.doubtful[0]) == (["12", "?"], [False, True])


@pytest.mark.parametrize("ruled", [np.s_[:2, :], np.s_[1:, :], np.s_[:, 1:], np.s_[:, :2]])
def test_numbers_in_line_with_a_table_belong_to_it(ruled, rng):
    rows = [["12", "345", "6"], ["78", "90", "15"], ["23", "4", "560"], ["71", "82", "93"]]
    down, across = np.arange(4)[ruled[0]], np.arange(3)[ruled[1]]
    rules = table_of([[""] * len(across)] * len(down))
    ink = table_of(rows, ruled=False)
    ink[70 * down[0] :, 190 * across[0] :][: len(rules), : rules.shape[1]] += rules
    assert [table.rows for table in read_table(photo(ink, rng))] == [rows]


def test_words_in_line_with_a_table_do_not(rng):
    ink = table_of([["Name", "", "Date"], *ROWS], ruled=False)
    ink[70:] += table_of([[""] * 3] * 4)
    assert [table.rows for table in read_table(photo(ink, rng))] == [ROWS]


def test_a_crease_through_a_rows_writing_is_no_rule(rng):
    rows = [["12", "345", "6"], ["78", "90", "15"], ["23", "4", "560"]]
    ink = table_of(rows)
    ink[164:166, 60:-60] = np.maximum(ink[164:166, 60:-60], 0.5)
    (table,) = read_table(photo(ink, rng))
    assert np.shape(table.rows) == (3, 3) and table.rows[::2] == rows[::2]


def test_print_that_is_far_out_of_focus(rng):
    rows = [["8", "6", "5"], ["9", "8", "3"], ["8", "0", "6"]]
    bold = cv2.dilate(table_of(rows, (64, 64)), np.ones((2, 2)))
    (table,) = read_table(photo(cv2.GaussianBlur(bold, (0, 0), 3), rng, noise=1))
    assert table.rows == rows


def test_a_faint_scratch_in_an_empty_cell_is_no_sure_one(rng):
    ink = table_of(ROWS)
    cv2.line(ink, (345, 84), (343, 106), 0.15, 1, cv2.LINE_AA)
    (table,) = read_table(photo(ink, rng, noise=2))
    assert table.rows[0][1] == "" or table.doubtful[0][1]
