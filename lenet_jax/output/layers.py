"""A network's layers as a table."""

from lenet_jax.architecture import Architecture, LayerSummary, summarize
from lenet_jax.output import terminal


def show_layers(network: Architecture, num_classes: int) -> None:
    """Print each layer with its output's shape and its number of parameters."""
    layers = summarize(network, num_classes)
    rows = [(r.name, r.description, _shapes(r), f"{r.parameters:,}") for r in layers]
    total = ("total", "", "", f"{sum(layer.parameters for layer in layers):,}")
    terminal.table(("layer", "", "output", "parameters"), [*rows, total], left=2)


def _shapes(layer: LayerSummary) -> str:
    return " > ".join("x".join(map(str, shape)) for shape in (layer.unpooled, layer.shape) if shape)
