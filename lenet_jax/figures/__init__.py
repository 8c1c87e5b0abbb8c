"""Figures for reports. Each function returns a matplotlib `Figure`, and none needs a display."""

from lenet_jax.figures.curves import curves, step_loss
from lenet_jax.figures.examples import (
    confidently_wrong,
    confusion,
    least_certain,
    predictions,
    samples,
)
from lenet_jax.figures.layers import diagram
from lenet_jax.figures.network import activations, filters
from lenet_jax.figures.stages import explain

__all__ = [
    "activations",
    "confidently_wrong",
    "confusion",
    "curves",
    "diagram",
    "explain",
    "filters",
    "least_certain",
    "predictions",
    "samples",
    "step_loss",
]
