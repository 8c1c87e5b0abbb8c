"""Reading handwriting: `predict` for one digit, and `read` for lines of numbers."""

from lenet_jax.reading.digit import Prediction, predict
from lenet_jax.reading.results import Character, Line, Reading
from lenet_jax.reading.text import read

__all__ = ["Character", "Line", "Prediction", "Reading", "predict", "read"]
