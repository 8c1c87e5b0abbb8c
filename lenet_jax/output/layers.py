"""A network's layers as a table."""

from lenet_jax.architecture import Architecture, summarize
from lenet_jax.output import terminal


def show_layers(network: Architecture, num_classes: int) -> None:
    """Print each layer with its output's shape and its number of parameters."""
    layers = summarize(network, num_classes)
    rows = [
        (r.name, r.description, "x".join(map(str, r.shape)), f"{r.parameters:,}") for r in layers
    ]
    total = ("total", "", "", f"{sum(layer.parameters for layer in layers):,}")
    terminal.table(("layer", "", "output", "parameters"), [*rows, total], left=2)
