import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import decode, decode_pixels
from lenet_jax.pictures.pixels import fitted
from tests.checks import ROOT

RAMP = np.add.outer(np.arange(32) * 5, np.arange(48) * 2).astype(np.uint8)


def png(path, width, height, depth, colour, rows, extra=()):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [(b"IHDR", header), *extra, (b"IDAT", pixels), (b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*c) for c in chunks))
    return path


@pytest.mark.parametrize(
    "suffix, mode",
    [("png", m) for m in ("L", "LA", "P", "RGB", "RGBA")]
    + [
        ("jpg", "RGB"),
        ("jpg", "CMYK"),
        ("bmp", "RGB"),
        ("tiff", "F"),
        ("webp", "RGB"),
    ],
)
def test_every_format_gives_the_same_greys(tmp_path, suffix, mode):
    Image.fromarray(RAMP).convert(mode).save(
        tmp_path / f"a.{suffix}", **{} if suffix == "tiff" else {"quality": 95}
    )
    np.testing.assert_allclose(decode(tmp_path / f"a.{suffix}").pixels, RAMP, atol=5)


def test_heic():
    np.testing.assert_allclose(decode(ROOT / "tests/fixtures/ramp.heic").pixels, RAMP, atol=5)


@pytest.mark.parametrize("pixels", [RAMP, RAMP * np.uint16(257)], ids=["8", "16"])
def test_a_tiff_in_which_zero_is_white(tmp_path, pixels):
    Image.fromarray(pixels).save(path := tmp_path / "a.tif")
    black_is_zero = struct.pack("<HHIH", ExifTags.Base.PhotometricInterpretation, 3, 1, 1)
    path.write_bytes(path.read_bytes().replace(black_is_zero, black_is_zero[:-2] + bytes(2)))
    np.testing.assert_array_equal(decode(path).pixels, 255 - RAMP)


def test_a_tiff_in_lab(tmp_path):
    Image.fromarray(RAMP).convert("RGB").convert("LAB").save(tmp_path / "a.tif")
    np.testing.assert_allclose(decode(tmp_path / "a.tif").pixels, RAMP, atol=3)


def test_colour_is_kept_and_transparency_gets_a_background():
    picture = np.zeros((9, 9, 4), np.uint8)
    picture[4, 2:7] = (200, 0, 0, 255)
    pixels = decode_pixels(picture, colour=True)
    assert (pixels[4, 4].tolist(), pixels[0, 0].tolist()) == ([200, 0, 0], [255] * 3)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix):
    Image.fromarray(RAMP * np.uint16(257)).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(decode(tmp_path / f"a.{suffix}").pixels, RAMP)


@pytest.mark.parametrize("ink, paper", [(0, 255), (255, 0)])
@pytest.mark.parametrize("hidden", [0, 255])
def test_transparency_contrasts_with_the_ink(ink, paper, hidden):
    alpha = np.eye(20, dtype=np.uint8) * 255
    picture = np.dstack([np.where(alpha, ink, hidden).astype(np.uint8), alpha])
    np.testing.assert_array_equal(decode(picture).pixels, np.where(alpha, ink, paper))


@pytest.mark.parametrize(
    "depth, colour, row, clear",
    [
        (4, 0, b"\x03\x33", b"\0\x03"),
        (16, 0, b"\0\0" + b"\x33\x33" * 3, b"\x33\x33"),
        (16, 2, b"\0" * 6 + b"\x33" * 18, b"\x33" * 6),
    ],
)
def test_a_transparent_colour_at_any_depth(tmp_path, depth, colour, row, clear):
    path = png(tmp_path / "a.png", 4, 1, depth, colour, [row], [(b"tRNS", clear)])
    assert decode(path).pixels.tolist() == [[0, 255, 255, 255]]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize(
    "orientation, stored", [(3, np.rot90(RAMP, 2)), (6, np.rot90(RAMP)), (5, RAMP.T), (9, RAMP)]
)
def test_exif_rotation(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif)
    grey, size = decode(tmp_path / f"a.{suffix}")
    assert size == (48, 32)
    np.testing.assert_allclose(grey, RAMP, atol=12)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    "side, message", [(12_000, "120,000,000"), (60_000, "120,000,000"), (50, "cannot be read")]
)
def test_huge_and_damaged_pictures_are_refused(tmp_path, side, message):
    path = png(tmp_path / "a.png", side, side, 8, 0, [b"\0"])
    path.write_bytes(path.read_bytes()[:-22])
    with pytest.raises(InputError, match=message):
        decode(path)


@pytest.mark.parametrize("size", [(28, 28), (64, 20)])
@pytest.mark.parametrize("stored, wanted", [("L", "L"), ("RGB", "RGB"), ("RGB", "L"), ("L", "RGB")])
def test_resizing_many_at_once_is_pillows_resize(size, stored, wanted):
    colours = np.dstack([RAMP, 255 - RAMP, RAMP // 2])
    pictures = [Image.fromarray(pixels).convert(stored) for pixels in (colours, 255 - colours)]
    expected = [p.convert(wanted).resize(size[::-1], Image.Resampling.BILINEAR) for p in pictures]
    actual = fitted(np.stack(list(map(np.atleast_3d, pictures))), (*size, len(wanted)))
    np.testing.assert_array_equal(actual, list(map(np.atleast_3d, expected)))
