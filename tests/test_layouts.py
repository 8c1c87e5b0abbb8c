"""Which folder, array or column becomes which part, in the forms that people bring."""

import gzip
import io
import json
import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from lenet_jax.data import parts
from lenet_jax.data.labels import of_cells
from lenet_jax.data.sources import load_splits
from lenet_jax.errors import InputError
from lenet_jax.recipes import Recipe
from tests.checks import random_images, write_labelled, write_pictures
from tests.test_data import idx

pytestmark = pytest.mark.usefixtures("here")
IMAGES, LABELS = random_images(20), np.arange(20) % 2
PIXELS = [f"pixel{i}" for i in range(784)]


def sizes(data, **settings):
    splits = load_splits(Recipe(data=str(data), **settings))
    assert splits.train.classes == ("0", "1")
    return tuple(
        len(part) if part else 0 for part in (splits.train, splits.test, splits.validation)
    )


def make(layout):
    for folder, each in layout.items():
        write_pictures(Path("data", folder), ["0", "1"], each)


def write_csv(header, rows, name="t.csv"):
    Path(name).write_text("\n".join(",".join(map(str, row)) for row in [header, *rows] if row))
    return name


@pytest.mark.parametrize(
    "layout, expected",
    [
        ({"training_set": 10, "test": 4}, (20, 8, 0)),
        ({"mnist_train": 10, "TestSet": 4}, (20, 8, 0)),
        ({"trainingSet": 10, "valid": 3}, (20, 6, 0)),
        ({"": 10, "test": 4}, (20, 8, 0)),
        ({"train": 10, "val": 3, "test": 4}, (20, 8, 6)),
        ({"archive/signs/train": 10, "archive/signs/testing": 4}, (20, 8, 0)),
        ({"seg_train/seg_train": 10, "seg_test/seg_test": 4, "seg_pred": 1}, (20, 8, 0)),
        ({"wrapper": 10}, (18, 2, 0)),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_folder_layouts(layout, expected, zipped):
    make(layout)
    if zipped:
        shutil.make_archive("data", "zip", ".", "data")
        with zipfile.ZipFile("data.zip", "a") as archive:
            archive.writestr("__MACOSX/data/0/._0.PNG", "junk")
    assert sizes("data.zip" if zipped else "data") == expected


@pytest.mark.parametrize(
    "layout, message",
    [
        ({"train": 2, "test_a": 2, "test_b": 2}, "more than one folder for its test"),
        ({"images": 2, "test": 2}, "cannot tell which"),
        ({"train": 2, "car": 2}, "may be a class"),
        ({"test": 2}, "no training part"),
    ],
)
def test_where_two_readings_are_plausible_the_flag_is_named(cli, layout, message):
    make(layout)
    error = cli("train", "--data", "data", status=1).err
    assert message in error and "--test-data" in error


def test_flags_settle_the_parts_and_the_log_says_what_became_what(cli):
    make({"train": 10, "val": 3, "test": 4, "spare": 1})
    assert sizes("data/train", test_data="data/val", validation_data="data/test") == (20, 6, 8)
    Path("data/test").rename("elsewhere")
    assert sizes("data", test_data="elsewhere") == (20, 8, 6)
    out = cli("train", "--data", "data", "--epochs", 1).out
    assert f"6 test ({Path('data/val/<class>').resolve()})" in out
    assert f"Left out: {Path('data/spare').resolve()}, with 2 pictures" in out
    assert "28x28x1, grey" in out and "2 classes: 0 (10), 1 (10)" in out


def test_our_own_figures_are_never_data(cli):
    write_pictures(Path("."), ["0", "1"], 10)
    cli("train", "--data", ".", "--epochs", 1)
    cli("plot")
    assert sizes(".") == (18, 2, 0)


def test_a_folders_name_is_text_but_a_lone_number_may_be_padded():
    write_pictures(Path("notes"), ["1", "1.000", "5", "5.000"])
    assert load_splits(Recipe(data="notes")).train.classes == ("1", "1.000", "5", "5.000")
    assert of_cells(["1", "1.000", "2.0"], "").classes == ("1", "1.000", "2")
    assert of_cells(["1.000", "2.000"], "").classes == ("1", "2")
    write_pictures(Path("signs"), ["00000", "00016"])
    write_labelled(Path("test"), IMAGES[:2], [16, 0])
    Path("test/list.csv").write_text("Filename;Width;ClassId\n16/0.png;53;16\n0/1.png;42;0")
    assert load_splits(Recipe(data="signs", test_data="test/list.csv")).test.labels.tolist() == [
        1,
        0,
    ]


def test_a_zip_file_is_refused_if_damaged_or_past_the_limit(monkeypatch):
    make({"": 3})
    path = Path(shutil.make_archive("data", "zip", "data"))
    good = path.read_bytes()
    start = good.index(b"0.PNG") + 40
    path.write_bytes(good[:start] + bytes(20) + good[start + 20 :])
    with pytest.raises(InputError, match=r"0\.PNG cannot be unpacked"):
        sizes(path)
    monkeypatch.setattr(parts, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        sizes(path)


@pytest.mark.parametrize(
    "keys",
    ["x_{} y_{}", "{}_x {}_y", "{}_images {}_labels", "X{} Y{}", "{}X {}Y", "{}_data {}_label"],
)
def test_npz_keys(keys):
    arrays = {}
    for part, chosen in {"train": slice(10), "val": slice(10, 14), "test": slice(14, 20)}.items():
        arrays |= zip(
            keys.format(part, part).split(), (IMAGES[chosen], LABELS[chosen]), strict=True
        )
    np.savez("a.npz", **arrays)
    assert sizes("a.npz") == (10, 6, 4)


def test_qmnists_extended_labels():
    Path("qmnist-train-images-idx3-ubyte").write_bytes(idx(IMAGES))
    labels = np.column_stack([LABELS, *[np.arange(20)] * 7]).astype(">i4")
    header = struct.pack(">HBB2I", 0, 12, 2, 20, 8)
    Path("qmnist-train-labels-idx2-int.gz").write_bytes(gzip.compress(header + labels.tobytes()))
    assert sizes(".") == (18, 2, 0)


def test_a_split_column():
    names = ["Training"] * 12 + ["dev"] * 2 + ["PublicTest"] * 6
    rows = [[y, *x.ravel(), name] for x, y, name in zip(IMAGES, LABELS, names, strict=True)]
    assert sizes(write_csv(["label", *PIXELS, "Usage"], rows)) == (12, 6, 2)
    write_labelled(Path("."), IMAGES, LABELS)
    rows = [[name, f"{i % 2}/{i}.png", i % 2] for i, name in enumerate(names)]
    assert sizes(write_csv(["split", "file", "kind"], rows)) == (12, 6, 2)
    with pytest.raises(InputError, match="line 22: 'spare' is not train"):
        sizes(write_csv(["split", "file", "kind"], [*rows, ["spare", "0/0.png", 0]]))


@pytest.mark.parametrize(
    "header, choice",
    [
        ("writer character", None),
        ("x y char", None),
        ("class label", None),
        ("writer glyph", "Glyph"),
        ("x y sign", "sign"),
        ("class category", "category"),
    ],
)
@pytest.mark.parametrize("kind", ["pixels", "list"])
def test_the_label_column_is_evident_or_asked_for(header, choice, kind):
    """In each header the last name is the label's."""
    header = header.split()
    write_labelled(Path("."), IMAGES, LABELS)
    rest = [
        list(x.ravel()) if kind == "pixels" else [f"{i % 2}/{i}.png"] for i, x in enumerate(IMAGES)
    ]
    rows = [[*[5 + i % 3] * (len(header) - 1), i % 2, *cells] for i, cells in enumerate(rest)]
    write_csv([*header, *(PIXELS if kind == "pixels" else ["path"])], rows)
    if choice:
        with pytest.raises(InputError, match=f"{choice.lower()}.*`label_column=`"):
            sizes("t.csv")
    assert sizes("t.csv", label_column=choice or "") == (18, 2, 0)
    with pytest.raises(InputError, match="no single column 'nope'"):
        sizes("t.csv", label_column="nope")


@pytest.mark.parametrize("header", [[], list(range(785))], ids=["none", "pandas"])
@pytest.mark.parametrize("paper", [[0], [248, 249, 250]])
def test_labels_in_an_unnamed_last_column_are_asked_about(header, paper):
    rows = [
        [paper[i % len(paper)]] * 300 + [i] + [paper[i % len(paper)]] * 483 + [i % 2]
        for i in range(20)
    ]
    with pytest.raises(InputError, match="`label_column='last'`"):
        sizes(write_csv(header, rows))
    assert sizes("t.csv", label_column="last") == (18, 2, 0)


@pytest.mark.parametrize("form", ["cp1252", "utf-16", "utf-8", "gz", "xlsx"])
def test_lists_as_excel_and_others_save_them(form):
    write_labelled(Path("."), IMAGES[:4], LABELS[:4])
    rows = [["path", "label"], *([f"{i % 2}/{i}.png", ("zéro", "un")[i % 2]] for i in range(4))]
    text = "\r\n".join(("\t" if form == "utf-16" else ";").join(row) for row in rows)
    path = Path({"gz": "l.CSV.gz", "xlsx": "l.xlsx", "utf-16": "l.txt"}.get(form, "l.csv"))
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in (["My list"], [], *rows):
            book.active.append(row)
        book.create_sheet("empty")
        book.save(path)
    else:
        path.write_bytes(gzip.compress(text.encode()) if form == "gz" else text.encode(form))
    splits = load_splits(Recipe(data=str(path)))
    assert splits.train.classes == ("un", "zéro")
    assert all(
        splits.train.classes[y] == ("zéro", "un")[int(Path(p).parent.name)]
        for p, y in zip(splits.train.paths, splits.train.labels, strict=True)
    )


@pytest.mark.parametrize("column, names", [("image", ["0", "1"]), ("img", ["truck", "bird"])])
def test_parquet_as_hugging_face_stores_it(column, names):
    images = random_images(20, (32, 32, 3))

    def write(path, chosen):
        cells = []
        for image in images[chosen]:
            Image.fromarray(image).save(file := io.BytesIO(), "png")
            cells.append({"bytes": file.getvalue(), "path": None})
        about = {"info": {"features": {"label": {"names": names, "_type": "ClassLabel"}}}}
        table = pyarrow.table({column: cells, "label": LABELS[chosen]})
        pyarrow.parquet.write_table(
            table.replace_schema_metadata({"huggingface": json.dumps(about)}), path
        )

    Path("repo/plain_text").mkdir(parents=True)
    write("repo/plain_text/train-00000-of-00002.parquet", slice(8))
    write("repo/plain_text/train-00001-of-00002.parquet", slice(8, 14))
    write("repo/plain_text/test-00000-of-00001.parquet", slice(14, 20))
    splits = load_splits(Recipe(data="repo"))
    np.testing.assert_array_equal(np.concatenate([splits.train.images, splits.test.images]), images)
    assert [splits.test.classes[label] for label in splits.test.labels] == names * 3
    Path("repo/plain_text/test-00000-of-00001.parquet").write_text("junk")
    with pytest.raises(InputError, match="as Parquet"):
        load_splits(Recipe(data="repo"))
