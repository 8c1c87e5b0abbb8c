"""Networks as plain data. The Flax module, ONNX export, tables and diagrams all read these."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lenet_jax.errors import InputError, argument

Activation = str | Callable[[Any], Any] | None
"""The name of a function in `jax.nn`, any elementwise function, or None for no activation."""

Pooling = Literal["max", "avg"]
Init = Literal["glorot", "fan-in"]


class Traits(NamedTuple):
    """What is known about an activation."""

    rising: bool
    """Whether it never falls, and so commutes with max-pooling."""
    onnx: str
    """The ONNX operators that equal it. Each takes the last result, then any constants or `x`."""


ACTIVATIONS = {
    "relu": Traits(True, "Relu"),
    "tanh": Traits(True, "Tanh"),
    "sigmoid": Traits(True, "Sigmoid"),
    "elu": Traits(True, "Elu"),
    "leaky_relu": Traits(True, "LeakyRelu"),
    "softplus": Traits(True, "Softplus"),
    "celu": Traits(True, "Celu"),
    "selu": Traits(True, "Selu"),
    "relu6": Traits(True, "Clip 0 6"),
    "hard_tanh": Traits(True, "Clip -1 1"),
    "hard_sigmoid": Traits(True, "Add 3; Clip 0 6; Div 6"),
    "log_sigmoid": Traits(True, "Neg; Softplus; Neg"),
    "soft_sign": Traits(True, "Softsign"),
    "sparse_plus": Traits(True, "Add 1; Clip 0 2; Div 2; Pow 2; Max x"),
    "sparse_sigmoid": Traits(True, "Add 1; Clip 0 2; Div 2"),
    "squareplus": Traits(True, "Mul x; Add 4; Sqrt; Add x; Div 2"),
    "identity": Traits(True, "Identity"),
    "gelu": Traits(False, "Mul x; Mul 0.071354816; Add 1.5957691; Mul x; Sigmoid; Mul x"),
    "mish": Traits(False, "Softplus; Tanh; Mul x"),
    **dict.fromkeys(("silu", "swish"), Traits(False, "Sigmoid; Mul x")),
    **dict.fromkeys(("hard_silu", "hard_swish"), Traits(False, "HardSwish")),
}
"""The elementwise functions of `jax.nn`, which a flag may name and a run may record."""
POOLINGS = ("max", "avg")
MAX_PARAMETERS = 500_000_000


@dataclass(frozen=True)
class Conv:
    """A convolution, then optional batch norm, the activation and an optional 2x2 pool."""

    channels: int
    kernel: int
    pad: int = 0
    activation: Activation = "relu"
    pooling: Pooling | None = "max"
    batch_norm: bool = False

    def __post_init__(self) -> None:
        if self.pooling not in (*POOLINGS, None):
            raise InputError(f"pooling must be 'max', 'avg' or None, not {self.pooling!r}")


@dataclass(frozen=True)
class Dense:
    """A fully connected layer, then the activation and dropout.

    With a `span` the layer is swept along the image: at each column it sees that many columns.
    """

    features: int
    activation: Activation = "relu"
    dropout: float = 0.0
    span: int = 0


@dataclass(frozen=True)
class Architecture:
    """Everything about a network but its number of classes."""

    convs: tuple[Conv, ...]
    hidden: tuple[Dense, ...]
    size: tuple[int, int] = (28, 28)
    kernel_init: Init = "glorot"
    bias_init: Literal["zeros", "fan-in"] = "zeros"
    input_channels: int = 1
    """1 for grey and 3 for colour."""

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """An image's height, width and channels."""
        return (*self.size, self.input_channels)

    def layers(self, num_classes: int) -> dict[str, Conv | Dense]:
        """Each layer in order, under the name that its parameters have."""
        swept = any(layer.span for layer in self.hidden)
        denses = (*self.hidden, Dense(num_classes, activation=None, span=int(swept)))
        return {
            **{f"conv{i}": layer for i, layer in enumerate(self.convs, 1)},
            **{f"dense{i}": layer for i, layer in enumerate(denses, 1)},
        }


class LayerSummary(NamedTuple):
    """One row of a layer table. `products` counts multiply-adds for one image."""

    name: str
    description: str
    shape: tuple[int, ...]
    parameters: int
    products: int
    unpooled: tuple[int, ...] = ()
    """The shape before the pool, if there is one."""


def summarize(architecture: Architecture, num_classes: int) -> list[LayerSummary]:
    """The input and each layer, with output shapes and parameter counts."""
    shape: tuple[int, ...] = architecture.input_shape
    rows = [LayerSummary("input", f"{'grey' if shape[2] == 1 else 'colour'} image", shape, 0, 0)]
    for name, layer in architecture.layers(num_classes).items():
        unpooled = ()
        if isinstance(layer, Conv):
            height, width = (side + 2 * layer.pad - layer.kernel + 1 for side in shape[:2])
            weights = layer.kernel**2 * shape[-1] * layer.channels
            others = layer.channels * (3 if layer.batch_norm else 1)
            uses, stride = height * width, 2 if layer.pooling else 1
            if min(height, width) < stride:
                raise InputError(
                    "{} gets {}x{} of an image of {}x{}, ".format(
                        name, *shape[:2], *architecture.size
                    )
                    + f"which is too small for its {layer.kernel}x{layer.kernel} kernel"
                    + " and its pool" * (stride - 1)
                    + f": use a smaller {argument('kernel')}, {argument('padding')} or fewer layers"
                )
            unpooled = (height, width, layer.channels) if layer.pooling else ()
            shape = (height // stride, width // stride, layer.channels)
            parts = [
                f"{layer.kernel}x{layer.kernel} conv",
                layer.pad and f"pad {layer.pad}",
                layer.batch_norm and "batch norm",
                layer.activation,
                layer.pooling and f"{layer.pooling} pool",
            ]
        else:
            uses = shape[-2:][0] if layer.span else 1
            weights = math.prod(shape) // uses * max(layer.span, 1) * layer.features
            others = layer.features
            shape = (uses, layer.features) if layer.span else (layer.features,)
            parts = [
                f"dense over {layer.span} columns" if layer.span else "dense",
                layer.activation,
                layer.dropout and f"dropout {layer.dropout}",
            ]
        description = ", ".join(str(getattr(part, "__name__", part)) for part in parts if part)
        rows.append(
            LayerSummary(name, description, shape, weights + others, weights * uses, unpooled)
        )
    if (total := sum(row.parameters for row in rows)) > MAX_PARAMETERS:
        raise InputError(f"the network has {total:,} parameters; the limit is {MAX_PARAMETERS:,}")
    return rows


def lenet(
    channels: tuple[int, ...] = (6, 16),
    features: tuple[int, ...] = (120, 84),
    activation: Activation = "relu",
    pooling: Pooling = "max",
) -> Architecture:
    """LeNet: 5x5 convolutions with pooling, then dense layers."""
    return Architecture(
        tuple(Conv(width, 5, activation=activation, pooling=pooling) for width in channels),
        tuple(Dense(width, activation) for width in features),
    )


def _lenet32(convs: tuple[Conv, ...], *hidden: tuple[int, float]) -> Architecture:
    denses = tuple(Dense(width, None, dropout) for width, dropout in hidden)
    return Architecture(convs, denses, (32, 32), "fan-in", "fan-in")


_NORMED = (Conv(6, 3, pad=1, batch_norm=True), Conv(16, 3, pad=1, batch_norm=True))

LENET = lenet()
LENET5 = Architecture(
    (Conv(6, 5, 2, "tanh", "avg"), Conv(16, 5, 0, "tanh", "avg")),
    (Dense(120, "tanh"), Dense(84, "sigmoid")),
    bias_init="fan-in",
)
CONVNET = Architecture((Conv(32, 3), Conv(64, 3)), (Dense(64),))
PERCEPTRON = Architecture((), (Dense(256), Dense(64)), kernel_init="fan-in", bias_init="fan-in")
LENET32 = _lenet32((Conv(6, 3), Conv(16, 3)), (256, 0.0), (128, 0.0))
LENET32_BN = _lenet32(_NORMED, (512, 0.2), (128, 0.2))
LENET32_WIDE = _lenet32(_NORMED, (1024, 0.3), (256, 0.2))
FASHION_NET = Architecture(
    (Conv(16, 3, pad=1, batch_norm=True), Conv(48, 3, pad=1), Conv(64, 3, pad=1)),
    (Dense(104, dropout=0.2),),
)
CIFAR_LENET = Architecture(LENET.convs, LENET.hidden, (32, 32), "fan-in", "fan-in", 3)
COLOUR_NET = Architecture(
    (
        Conv(32, 3, pad=1, batch_norm=True),
        Conv(64, 3, pad=1, batch_norm=True),
        Conv(128, 3, pad=1, batch_norm=True, pooling=None),
        Conv(128, 3, pad=1, batch_norm=True),
    ),
    (Dense(128, dropout=0.2),),
    (32, 32),
    input_channels=3,
)
