import gzip
import hashlib
import http.server
import io
import sys
import tarfile
import threading
import time
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from lenet_jax.data import download, tfds
from lenet_jax.data.sources import load_splits
from lenet_jax.errors import InputError
from lenet_jax.recipes import RECIPES, Recipe
from tests.test_data import IMAGES, idx

LABELS = np.array([1, 2, 3, 1, 2, 3], np.uint8)


def idx_files(prefixes, images):
    arrays = {"images-idx3": images, "labels-idx1": LABELS}
    return {f"{p}-{k}-ubyte.gz": gzip.compress(idx(a)) for p in prefixes for k, a in arrays.items()}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A loopback mirror. Its `files` stand in for the published ones, checksums included."""
    state = SimpleNamespace(files=idx_files(("train", "t10k"), IMAGES), fault=None, requests=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            if state.fault == "stall":
                return time.sleep(1.5)
            body = state.files[self.path.rpartition("/")[2]]
            self.send_response(404 if state.fault == "missing" else 200)
            self.end_headers()
            self.wfile.write(
                {"page": b"<html>Sign in</html>", "cut": body[:-9]}.get(state.fault, body)
            )

        def log_message(self, *args):
            pass

    def remote_files(family):
        return [
            remote._replace(size=len(body), sha256=hashlib.sha256(body).hexdigest())
            for remote in published(family)
            for body in [state.files[remote.name]]
        ]

    published = tfds.remote_files
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        monkeypatch.setenv("LENET_JAX_MIRROR", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
        monkeypatch.setattr(tfds, "remote_files", remote_files)
        monkeypatch.setattr(download, "PATIENCE", 1.0)
        yield state
        running.shutdown()


def test_checksums_come_from_tensorflow_datasets():
    sizes = {remote.name: remote.size for remote in tfds.remote_files("mnist")}
    assert sizes["train-images-idx3-ubyte.gz"] == 9_912_422


def test_a_download_is_cached_and_fetched_again_if_damaged(server, tmp_path):
    for _ in range(2):
        splits = load_splits(Recipe(data="fashion_mnist"))
    assert "6 of the 6 test examples" in splits.remarks[0] and "scored whole" in splits.remarks[0]
    assert server.requests == 4
    assert splits.train.classes[splits.train.labels[0]] == "Trouser"
    np.testing.assert_array_equal(splits.test.images[..., 0], IMAGES)
    next(tmp_path.rglob("*.gz")).write_bytes(b"junk")
    assert load_splits(Recipe(data="fashion_mnist")).digests == splits.digests
    assert server.requests == 5


@pytest.mark.parametrize("fault", ["stall", "page", "cut", "missing"])
def test_a_failed_download_keeps_nothing_and_says_what_to_do(server, tmp_path, fault):
    server.fault = fault
    with pytest.raises(InputError, match=r"(?s)Put these files in .*kmnist.*train-images"):
        load_splits(Recipe(data="kmnist"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_emnist_is_upright_and_its_letters_count_from_one(server):
    prefixes = ("gzip/emnist-letters-train", "gzip/emnist-letters-test")
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, body in idx_files(prefixes, IMAGES.swapaxes(1, 2)).items():
            archive.writestr(name, body)
    server.files = {"gzip.zip": packed.getvalue()}
    train = load_splits(Recipe(data="emnist/letters")).train
    np.testing.assert_array_equal(train.images[..., 0], IMAGES)
    assert [train.classes[label] for label in train.labels] == list("ABCABC")


def test_cifar10_comes_from_its_binary_archive(server):
    colours = np.stack([IMAGES[:, :1, :1] + np.full((32, 32), i, np.uint8) for i in range(3)], 1)
    colours[:, :, 0, 1] = 0
    records = np.column_stack([LABELS, colours.reshape(6, -1)])
    batches = {"data_batch_2": records[2:4], "test_batch": records[4:], "data_batch_1": records[:2]}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, batch in batches.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = batch.size
            archive.addfile(member, io.BytesIO(batch.tobytes()))
    server.files = {"cifar-10-binary.tar.gz": packed.getvalue()}
    splits = load_splits(RECIPES["cifar"])
    np.testing.assert_array_equal(splits.train.images, colours[:4].transpose(0, 2, 3, 1))
    assert [splits.test.classes[label] for label in splits.test.labels] == ["bird", "cat"]


def prepare(folder, dataset, file_format="array_record"):
    library = tfds._tfds()

    class Shades(library.core.GeneratorBasedBuilder, skip_registration=True):
        name = dataset
        VERSION = library.core.Version("1.0.0")

        def _info(self):
            image = library.features.Image(shape=(None, None, 3))
            features = {
                "image": image,
                "label": library.features.ClassLabel(names=["dark", "light"]),
            }
            return library.core.DatasetInfo(
                builder=self, features=library.features.FeaturesDict(features)
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples(), "test": self._generate_examples()}

        def _generate_examples(self):
            for i in range(6):
                yield i, {"image": Image.new("RGB", (9, 40), (200 * (i % 2), i, 0)), "label": i % 2}

    config = library.download.DownloadConfig(try_download_gcs=False)
    Shades(data_dir=folder, file_format=file_format).download_and_prepare(download_config=config)


@pytest.mark.parametrize("file_format", ["array_record", "parquet"])
def test_any_prepared_dataset(tmp_path, monkeypatch, file_format):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match="not a prepared dataset"):
        load_splits(Recipe(data="tfds:shades"))
    prepare(tmp_path, "shades", file_format)
    test = load_splits(Recipe(data="tfds:shades")).test
    assert test.classes == ("dark", "light")
    assert test.images[:, 5, 5, 0].tolist() == (200 * test.labels).tolist()


def test_a_prepared_copy_comes_before_a_download_if_it_can_be_read(server, tmp_path, monkeypatch):
    prepare(tmp_path, "kmnist")
    assert load_splits(Recipe(data="kmnist")).train.counts[:2].tolist() == [3, 3]
    assert server.requests == 0
    prepare(tmp_path, "shades")
    monkeypatch.setitem(sys.modules, "array_record", None)
    with pytest.raises(InputError, match="needs the package array_record"):
        load_splits(Recipe(data="tfds:shades"))
    np.testing.assert_array_equal(load_splits(Recipe(data="kmnist")).train.images[..., 0], IMAGES)
