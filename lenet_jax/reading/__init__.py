"""Reading handwriting: `predict` for one digit, `read` for lines of them."""

from lenet_jax.reading.digit import Prediction, predict
from lenet_jax.reading.text import Digit, Reading, read

__all__ = ["Digit", "Prediction", "Reading", "predict", "read"]
