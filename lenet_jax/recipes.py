"""A recipe is a network and how it is trained. docs/training.md gives each one's accuracy."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from lenet_jax import architecture
from lenet_jax.architecture import Architecture
from lenet_jax.errors import InputError, argument

# Each optimiser's usual settings, which it gets when it replaces a recipe's own.
OPTIMIZERS: dict[str, dict[str, float]] = {
    "adamw": {"learning_rate": 1e-3, "weight_decay": 1e-2, "momentum": 0.0},
    "adam": {"learning_rate": 1e-3, "weight_decay": 0.0, "momentum": 0.0},
    "sgd": {"learning_rate": 0.03, "weight_decay": 0.0, "momentum": 0.9},
    "adagrad": {"learning_rate": 0.01, "weight_decay": 0.0, "momentum": 0.0},
    "adadelta": {"learning_rate": 1.0, "weight_decay": 0.0, "momentum": 0.0},
}


@dataclass(frozen=True)
class Distortion:
    """How far each image may be changed, drawn afresh every time it is trained on."""

    degrees: float = 0.0
    shear: float = 0.0
    scale: float = 0.0
    shift: float = 0.0
    """In pixels."""
    power: float = 1.0
    """Pixels are raised to between `1 / power` and `power`, which changes the stroke's weight."""
    warp: float = 0.0
    """The deviation, in pixels, of a smooth random displacement."""
    mirror: bool = False


DISTORTIONS = {
    "none": None,
    "handwriting": Distortion(degrees=8, shear=0.1, scale=0.09, shift=1, power=1.6, warp=0.56),
    "objects": Distortion(scale=0.04, shift=1, mirror=True),
    "photos": Distortion(degrees=5, scale=0.1, shift=2.5, power=1.3, mirror=True),
}


def _setting(
    default: Any, about: str, low: float = -math.inf, high: float = math.inf, choices: Any = None
) -> Any:
    """A field that is also a flag and an argument of `train`. Numbers must lie in [low, high)."""
    metadata = {"about": about, "low": low, "high": high, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a run's result."""

    name: str = "lenet"
    network: Architecture = architecture.LENET
    data: str = _setting("mnist", "a dataset's name, a folder or a file")
    test_data: str = _setting("", "a separate test set")
    validation_data: str = _setting("", "a separate validation set")
    validation: float = _setting(0.0, "share of the training set to hold out", 0, 1)
    train_examples: int = _setting(0, "train on only so many, evenly of each class; 0 is all", 0)
    label_column: str = _setting("", "the column of a table that holds the labels")
    size: tuple[int, ...] = _setting((), "height and width to resize the images to", 4, 513)
    grey: bool = _setting(False, "drop the images' colour")
    epochs: int = _setting(30, "passes over the training set", 1, 100_001)
    patience: int = _setting(0, "stop after so many epochs without a better val_acc; 0 never", 0)
    batch_size: int = _setting(128, "examples per step, over all devices", 1, 65_537)
    optimizer: str = _setting("adamw", "brings its own rate and decay", choices=OPTIMIZERS)
    learning_rate: float = _setting(1e-3, "the peak, under a schedule", 1e-30, 1e30)
    weight_decay: float = _setting(1e-2, "decoupled in adamw, else added to the gradient", 0, 1e30)
    momentum: float = _setting(0.0, "for sgd", 0, 1)
    schedule: str = _setting("constant", "of the learning rate", choices=("constant", "cosine"))
    warmup_steps: int = _setting(0, "steps over which the rate rises from zero", 0, 2**31)
    loss: str = _setting("cross-entropy", "what is minimised", choices=("cross-entropy", "mse"))
    label_smoothing: float = _setting(0.0, "share of the target spread over all classes", 0, 1)
    balance: bool = _setting(False, "weight the loss so that every class counts alike")
    mean: float = _setting(0.0, "subtracted from pixels in [0, 1]", -1e6, 1e6)
    std: float = _setting(1.0, "then they are divided by this", 1e-6, 1e6)
    distortions: str = _setting("none", "random changes to training images", choices=DISTORTIONS)
    mirror: bool = _setting(True, "let the distortions that can mirror images do so")
    seed: int = _setting(0, "for weights, shuffling, dropout and distortions", 0, 2**32)
    log_every: int = _setting(2, "epochs between evaluations, without a validation set", 1)
    save_every: int = _setting(5, "epochs between checkpoints", 1)

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            value, rules, kind = getattr(self, name), setting.metadata, type(setting.default)
            if not isinstance(value, (int, float) if kind is float else kind):
                raise InputError(f"{argument(name)} must be {kind.__name__}, not {value!r}")
            if rules["choices"] and value not in rules["choices"]:
                raise InputError(f"{argument(name)} must be one of {', '.join(rules['choices'])}")
            if kind is tuple and (len(value) not in (0, 2) or {*map(type, value)} - {int}):
                raise InputError(f"{argument(name)} must be a height and a width, not {value!r}")
            for number in value if kind is tuple else [] if kind is str else [value]:
                if not rules["low"] <= number < rules["high"]:
                    limit = f" and below {rules['high']}" if rules["high"] < 1e30 else ""
                    raise InputError(
                        f"{argument(name)} must be a finite number of at least "
                        f"{rules['low']}{limit}, not {number}"
                    )

    @property
    def distortion(self) -> Distortion | None:
        """The limits of the random changes to training images, if there are any."""
        limits = DISTORTIONS[self.distortions]
        return limits and replace(limits, mirror=limits.mirror and self.mirror)

    def is_out_of_patience(self, epoch: int, best: int | None) -> bool:
        """Whether too many epochs have passed since the best, if there is one."""
        return 0 < self.patience <= epoch - (best or epoch)

    def total_steps(self, examples: int) -> int:
        """The length of a run on so many examples, counting each epoch's short last batch."""
        return self.epochs * -(-examples // self.batch_size)


SETTINGS = {setting.name: setting for setting in fields(Recipe) if setting.metadata}
SOURCES = ("data", "test_data", "validation_data")
"""The settings that say where examples are."""

_ADAM = replace(Recipe(optimizer="adam"), **OPTIMIZERS["adam"])
_SGD = replace(Recipe(optimizer="sgd"), **OPTIMIZERS["sgd"])
_COSINE = Recipe(schedule="cosine", warmup_steps=100, weight_decay=0.05, label_smoothing=0.1)
_LENET32 = replace(_ADAM, batch_size=512, epochs=2)

RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe(),
        replace(_ADAM, name="lenet-l2", weight_decay=1e-2),
        replace(_COSINE, name="quick", learning_rate=1e-2, epochs=3),
        replace(_COSINE, name="best", learning_rate=4e-3, epochs=60, distortions="handwriting"),
        replace(
            _SGD,
            name="lenet5-fashion",
            network=architecture.LENET5,
            data="fashion_mnist",
            learning_rate=0.1,
            momentum=0.0,
            batch_size=256,
            epochs=10,
        ),
        replace(
            _COSINE,
            name="best-fashion",
            network=architecture.FASHION_NET,
            data="fashion_mnist",
            learning_rate=4e-3,
            distortions="objects",
            batch_size=64,
        ),
        replace(_ADAM, name="convnet", network=architecture.CONVNET, batch_size=32, epochs=10),
        replace(
            _SGD,
            name="mlp",
            network=architecture.PERCEPTRON,
            mean=0.1307,
            std=0.3081,
            loss="mse",
            learning_rate=0.01,
            batch_size=512,
            epochs=3,
        ),
        replace(_LENET32, name="lenet32", network=architecture.LENET32),
        replace(_LENET32, name="lenet32-bn", network=architecture.LENET32_BN),
        replace(_LENET32, name="lenet32-wide", network=architecture.LENET32_WIDE),
        replace(
            _SGD,
            name="cifar",
            network=architecture.CIFAR_LENET,
            data="cifar10",
            mean=0.5,
            std=0.5,
            learning_rate=1e-3,
            batch_size=4,
            epochs=2,
        ),
        replace(
            _COSINE,
            name="best-colour",
            network=architecture.COLOUR_NET,
            data="cifar10",
            mean=0.5,
            std=0.25,
            learning_rate=4e-3,
            distortions="photos",
            batch_size=64,
            epochs=18,
            log_every=10,
        ),
    )
}
