"""How a picture becomes network input. A run records its choice, and everything obeys it."""

from dataclasses import dataclass

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import Source, decode
from lenet_jax.pictures.pixels import resize


@dataclass(frozen=True)
class Preparation:
    """`plain` makes a picture grey and resizes it; `digit` first frames its ink as MNIST's is."""

    kind: str = "plain"
    size: tuple[int, int] = (28, 28)

    def __post_init__(self) -> None:
        if self.kind not in ("plain", "digit"):
            raise InputError(f"unknown preparation {self.kind!r}")

    def __call__(self, source: Source) -> np.ndarray:
        """One picture as (height, width) `uint8` pixels."""
        if self.kind == "plain":
            return self.resized(decode(source).grey)
        # Imported here to spare training and evaluation the time that OpenCV takes to load.
        from lenet_jax.pictures.framing import frame_digit, lone_digit
        from lenet_jax.pictures.page import find_writing

        return self.resized(frame_digit(lone_digit(find_writing(source))))

    def resized(self, grey: np.ndarray) -> np.ndarray:
        """One grey image at the network's size."""
        return grey if grey.shape == self.size else resize(grey[None], self.size)[0]

    def each(self, paths: list[str]) -> tuple[np.ndarray, InputError | None]:
        """The pictures up to the first unreadable one, and what is wrong with that one."""
        images = np.empty((len(paths), *self.size), np.uint8)
        for i, path in enumerate(paths):
            try:
                images[i] = self(path)
            except InputError as error:
                return images[:i], error
        return images, None
