"""How a picture becomes network input. A run records its choice, and everything obeys it."""

from dataclasses import dataclass

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import Source, decode_pixels
from lenet_jax.pictures.levels import Levels, levels_of, to_uint8
from lenet_jax.pictures.pixels import fitted


@dataclass(frozen=True)
class Preparation:
    """`plain` only resizes a picture; `digit` first frames its ink as MNIST's is."""

    kind: str = "plain"
    size: tuple[int, int] = (28, 28)
    channels: int = 1
    levels: Levels | None = None
    """The range of the floats that the run trained on, if it was not about 0..1."""

    def __post_init__(self) -> None:
        if self.kind not in ("plain", "digit"):
            raise InputError(f"unknown preparation {self.kind!r}")

    @property
    def shape(self) -> tuple[int, int, int]:
        """A prepared image's height, width and channels."""
        return (*self.size, self.channels)

    def __call__(self, source: Source) -> np.ndarray:
        """One picture as `uint8` pixels of the network's shape."""
        if self.kind == "plain":
            return self.fitted(decode_pixels(source, colour=self.channels == 3))
        # Imported here to spare training and evaluation the time that OpenCV takes to load.
        from lenet_jax.pictures.digit.framing import frame_digit, lone_digit
        from lenet_jax.pictures.digit.page import find_writing

        return self.fitted(frame_digit(lone_digit(find_writing(source))))

    def scaled(self, source: Source) -> Source:
        """An array as bytes, by the run's range. Any other picture stays as it is."""
        if not isinstance(source, np.ndarray):
            return source
        return to_uint8(source, levels_of(source, self.levels))

    def fitted(self, image: np.ndarray) -> np.ndarray:
        """One `uint8` image, with or without an axis for its channels, in the network's shape."""
        return fitted(np.atleast_3d(image)[None], self.shape)[0]
