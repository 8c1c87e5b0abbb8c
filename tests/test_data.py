import gzip
import hashlib
import io
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lenet_jax.data.idx import read_idx
from lenet_jax.data.labels import of_cells
from lenet_jax.data.opening import open_source
from lenet_jax.data.parts import Options
from lenet_jax.data.preparing import prepared
from lenet_jax.data.sources import Inheritance, labelled_as, load_splits
from lenet_jax.data.tfds import CLASSES
from lenet_jax.errors import InputError
from lenet_jax.output.terminal import no_progress
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe
from tests.checks import ROOT, write_pictures

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
LABELS = np.array([2, 10, 2, 10, 1, 1], np.uint8)
CLASS_NAMES = ("1", "2", "10")


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def load(source, classes=CLASS_NAMES, label_column=""):
    part = open_source(str(source), Options(label_column=label_column)).part_for("test")
    return labelled_as(prepared(part.read(), Preparation(), no_progress), classes)


def assert_is_the_sample(dataset):
    np.testing.assert_array_equal(dataset.images[..., 0], IMAGES)
    assert [dataset.classes[label] for label in dataset.labels] == list(map(str, LABELS))


@pytest.mark.parametrize(
    "name, digest",
    [
        ("train-images-idx3", "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"),
        ("train-labels-idx1", "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"),
        ("t10k-images-idx3", "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"),
        ("t10k-labels-idx1", "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"),
    ],
)
def test_the_bundled_files_are_the_originals(name, digest):
    packed = (ROOT / f"lenet_jax/data/mnist/{name}-ubyte.gz").read_bytes()
    assert hashlib.sha256(gzip.decompress(packed)).hexdigest() == digest


def test_mnist_is_whole_and_known_to_be_framed(mnist):
    assert (len(mnist.train), len(mnist.test), mnist.preparation.kind) == (60_000, 10_000, "digit")
    assert mnist.test.labels[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize(
    "name", ["train-{}-idx{}-ubyte", "t10k-{}.idx{}-ubyte", "emnist-x-test-{}-idx{}-ubyte.gz"]
)
def test_idx_folders(tmp_path, name):
    images = IMAGES.swapaxes(1, 2) if "emnist" in name else IMAGES
    pack = gzip.compress if name.endswith("gz") else bytes
    (tmp_path / name.format("images", 3)).write_bytes(pack(idx(images)))
    with pytest.raises(InputError, match="no labels file"):
        load(tmp_path)
    (tmp_path / name.format("labels", 1)).write_bytes(pack(idx(LABELS)))
    assert_is_the_sample(load(tmp_path))


@given(st.booleans(), st.integers(0, 40), st.binary(max_size=4), st.integers(0, 4))
def test_a_damaged_idx_file_is_read_whole_or_refused(packed, place, junk, dropped):
    good = (gzip.compress if packed else bytes)(idx(IMAGES[:2, :3, :3]))
    damaged = good[:place] + junk + good[place + dropped :]
    np.testing.assert_array_equal(read_idx(io.BytesIO(good), "file"), IMAGES[:2, :3, :3])
    try:
        array = read_idx(io.BytesIO(damaged), "file")
    except InputError:
        only_pixels_changed = not packed and place >= 16 and len(damaged) == len(good)
        assert damaged != good and not only_pixels_changed
    else:
        assert packed or array.nbytes + 4 + 4 * array.ndim == len(damaged)
        assert not packed or (array == IMAGES[:2, :3, :3]).all()


@pytest.mark.parametrize("count", [4_000_000, 2**32 - 1])
def test_a_header_that_claims_a_huge_size_allocates_nothing(count):
    tracemalloc.start()
    with pytest.raises(InputError, match=r"announces|limit"):
        read_idx(io.BytesIO(struct.pack(">HBB3I", 0, 8, 3, count, 28, 28)), "file")
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()


@pytest.mark.parametrize(
    "images",
    [
        IMAGES,
        IMAGES / 255,
        IMAGES.reshape(6, -1).astype(int),
        IMAGES[:, None] * 1.0,
        np.stack([IMAGES] * 3, -1),
    ],
)
def test_npz_in_any_layout_and_scale(tmp_path, images):
    np.savez(tmp_path / "a.npz", x_train=images, y_train=LABELS[:, None] * 1.0)
    assert_is_the_sample(load(tmp_path / "a.npz"))


@pytest.mark.parametrize(
    "images, message",
    [
        (np.array([{}] * 6), "pickled"),
        (IMAGES - 90.0, "must lie in"),
        (IMAGES.astype(int) - 9, "must lie in"),
        (IMAGES * np.nan, "must lie in"),
        (IMAGES[:5], "shape"),
    ],
)
def test_bad_npz_files(tmp_path, images, message):
    np.savez(tmp_path / "a.npz", x_train=images, y_train=LABELS)
    with pytest.raises(InputError, match=message):
        load(tmp_path / "a.npz")


def test_folders_match_classes_by_name_and_ignore_strays(tmp_path):
    write_pictures(tmp_path / "train", ["ant", "猫 [1]", "zebra"])
    write_pictures(tmp_path / "Val", ["zebra"])
    for stray in (".DS_Store", "ant/Thumbs.db", "ant/._0.png", "ant/notes.txt"):
        (tmp_path / "train" / stray).write_text("junk")
    splits = load_splits(Recipe(data=str(tmp_path)))
    assert splits.train.classes == splits.test.classes == ("ant", "zebra", "猫 [1]")
    assert (splits.train.images[::4, 0, 0, 0] // 40).tolist() == [0, 2, 1]
    assert splits.test.labels.tolist() == [1] * 4
    assert splits.preparation.kind == "plain"
    write_pictures(tmp_path / "Val", ["bee"])
    with pytest.raises(InputError, match="bee: unknown label 'bee'"):
        load_splits(Recipe(data=str(tmp_path)))


def test_without_a_test_set_a_stratified_tenth_is_held_out_whatever_the_seed(tmp_path):
    write_pictures(tmp_path, ["car", "train"], each=200)
    one, other = (load_splits(Recipe(data=str(tmp_path), seed=seed)) for seed in (0, 1))
    assert np.bincount(one.test.labels).tolist() == [20, 20]
    assert one.test.paths.tolist() == other.test.paths.tolist()
    assert len({*one.test.paths, *one.train.paths}) == 400
    (tmp_path / "car" / "7.PNG").write_text("junk")
    with pytest.raises(InputError, match=r"7\.PNG: not a picture"):
        load_splits(Recipe(data=str(tmp_path)))


def test_the_training_set_decides_how_test_pictures_are_prepared(small, mnist, tmp_path):
    (tmp_path / "7").mkdir()
    Image.fromarray(255 - mnist.test.images[0, ..., 0]).save(tmp_path / "7" / "a.png")
    splits = load_splits(Recipe(data=small, test_data=str(tmp_path)))
    assert np.abs(splits.test.images[0] - mnist.test.images[0].astype(int)).mean() < 3
    np.savez(tmp_path / "other.npz", x=IMAGES, y=LABELS % 2)
    parent = Inheritance(splits.preparation)
    tuned = load_splits(Recipe(data=str(tmp_path / "other.npz")), parent=parent)
    assert tuned.preparation == splits.preparation


def test_nothing_is_left_out_silently(tmp_path):
    write_pictures(tmp_path, ["train", "test/a", "test/b"])
    with pytest.raises(InputError, match="a folder for each class"):
        load(tmp_path)
    (tmp_path / "list.csv").write_text("train/0.pgn,1\ntrain/1.PNG,2")
    with pytest.raises(InputError, match="line 1"):
        load(tmp_path / "list.csv")


def test_black_and_white_bytes_are_rescaled(tmp_path):
    np.savez(tmp_path / "a.npz", x=IMAGES // 128, y=LABELS)
    np.testing.assert_array_equal(load(tmp_path / "a.npz").images[..., 0], IMAGES // 128 * 255)


def test_numbered_copies_of_a_published_dataset_take_its_class_names(tmp_path):
    np.savez(tmp_path / "a.npz", x_test=IMAGES[:2], y_test=[9, 1])
    dataset = load(tmp_path / "a.npz", CLASSES["fashion_mnist"])
    assert [dataset.classes[label] for label in dataset.labels] == ["Ankle boot", "Trouser"]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """A folder of the sample's pictures, and the rows of both kinds of table."""
    folder = tmp_path_factory.mktemp("tables")
    for i, image in enumerate(IMAGES):
        Image.fromarray(image).save(folder / f"a {i}.png")
    listed = [["path", "label"], *([f"a {i}.png", str(n)] for i, n in enumerate(LABELS))]
    pixels = [["label", *(f"pixel{i}" for i in range(784))]]
    pixels += [[str(n), *map(str, image.ravel())] for n, image in zip(LABELS, IMAGES, strict=True)]
    return folder, {"list": listed, "pixels": pixels}


@given(
    kind=st.sampled_from(["list", "pixels"]),
    separator=st.sampled_from([",", ";", "\t", "|", ", "]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    header=st.sampled_from(["none", "plain", "upper", "reversed", "indexed"]),
    title=st.sampled_from(["", "My digits, 2026", "Numéros", "sep=;", "Labels"]),
    quoted=st.booleans(),
    gaps=st.booleans(),
)
def test_tables_read_the_same_however_they_were_saved(
    tables, kind, separator, ending, encoding, header, title, quoted, gaps
):
    folder, rows = tables[0], tables[1][kind]
    rows = {
        "none": rows[1:],
        "plain": rows,
        "upper": [[name.upper() + " " for name in rows[0]], *rows[1:]],
        "reversed": [row[::-1] for row in rows],
        "indexed": [[str(i - 1) if i else "", *row] for i, row in enumerate(rows)],
    }[header]
    lines = [separator.join(f'"{cell}"' if quoted else cell for cell in row) for row in rows]
    if gaps:
        lines = [*lines[:3], "", separator * (len(rows[0]) - 1), *lines[3:], ""]
    (folder / "t.csv").write_bytes(ending.join([title, *lines]).encode(encoding))
    assert_is_the_sample(load(folder / "t.csv"))


@pytest.mark.parametrize("paper, grain", [(0, 1), (0, 4), (240, 16), (0, 256)])
def test_labels_in_an_unheaded_last_column_are_not_taken_for_pixels(mnist, tmp_path, paper, grain):
    data = mnist.test.take(slice(300))
    noise = paper + np.random.default_rng(0).integers(grain, size=(300, 784))
    pixels = np.maximum(data.images.reshape(300, -1), noise)
    np.savetxt(tmp_path / "first.csv", np.column_stack([data.labels, pixels]), "%d", ",")
    np.savetxt(tmp_path / "last.csv", np.column_stack([pixels, data.labels]), "%d", ",")
    first = load(tmp_path / "first.csv", data.classes)
    assert first.labels.tolist() == data.labels.tolist()
    with pytest.raises(InputError, match="last column"):
        load(tmp_path / "last.csv")
    assert load(tmp_path / "last.csv", data.classes, "last").labels.tolist() == data.labels.tolist()


def test_full_width_digits_name_the_same_class():
    numbers, classes, _ = of_cells(["7", "\N{FULLWIDTH DIGIT SEVEN}", "10"], "")
    assert (numbers.tolist(), classes) == ([0, 0, 1], ("7", "10"))


def test_fractional_pixels_with_decimal_commas(tmp_path):
    lines = [
        ";".join([str(n), *(f"{v / 255:.4f}" for v in i.ravel())])
        for n, i in zip(LABELS, IMAGES, strict=True)
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines).replace(".", ","))
    assert_is_the_sample(load(tmp_path / "t.csv"))


@pytest.mark.parametrize(
    "kind, line, change, message",
    [
        ("list", 2, lambda row: row[:1], "line 2: a row needs both"),
        ("list", 4, lambda row: ["gone.png", row[1]], r"line 4: .*gone\.png"),
        ("list", 5, lambda row: [row[0], "seven"], "line 5: unknown label 'seven'"),
        ("pixels", 2, lambda row: row[:-1], "line 2: expected a label and 784"),
        ("pixels", 3, lambda row: [*row[:-1], "x"], "line 3: 'x' is no number"),
        ("pixels", 3, lambda row: [*row[:-1], "256"], "line 3: whole-number pixels must lie"),
        ("pixels", 4, lambda row: ["#N/A", *row[1:]], "line 4: the label is missing"),
        ("pixels", 6, lambda row: ["8", *row[1:]], "line 6: unknown label '8'"),
    ],
)
def test_a_bad_row_is_reported_with_its_line(tables, kind, line, change, message):
    rows = [change(row) if i == line else row for i, row in enumerate(tables[1][kind], 1)]
    (tables[0] / "t.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(InputError, match=message):
        load(tables[0] / "t.csv")


@given(
    st.sampled_from(["list", "pixels"]), st.floats(0, 1), st.binary(max_size=3), st.integers(0, 3)
)
def test_a_damaged_table_loses_no_row_unnoticed(tables, kind, share, junk, dropped):
    good = "\n".join(map(",".join, tables[1][kind])).encode()
    place = int(share * len(good))
    (tables[0] / "t.csv").write_bytes(good)
    assert_is_the_sample(load(tables[0] / "t.csv"))
    (tables[0] / "t.csv").write_bytes(damaged := good[:place] + junk + good[place + dropped :])
    try:
        assert len(load(tables[0] / "t.csv")) == len(LABELS)
    except InputError as error:
        assert damaged != good and "t.csv" in str(error)
