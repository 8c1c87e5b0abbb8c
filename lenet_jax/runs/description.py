"""What a run says about itself in `run.json`."""

import contextlib
import dataclasses
import importlib.metadata
import json
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lenet_jax import __version__
from lenet_jax.architecture import Architecture, Conv, Dense
from lenet_jax.errors import DamageError, InputError
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe

FORMAT = 1
FILE_NAME = "run.json"
ARRAYS, DIGESTS = "arrays", "SHA256SUMS"
"""What else a checkpoint's folder holds."""

_ACTIVATIONS = (None, "relu", "tanh", "sigmoid", "gelu", "silu", "elu", "leaky_relu", "softplus")


def _versions() -> dict[str, str]:
    libraries = ("jax", "flax", "optax", "orbax-checkpoint", "numpy")
    ours = {"lenet-jax": __version__, "python": platform.python_version()}
    return ours | {name: importlib.metadata.version(name) for name in libraries}


@dataclass(frozen=True)
class Description:
    """All that is needed to use a run's weights or to continue it."""

    recipe: Recipe
    classes: tuple[str, ...]
    preparation: Preparation
    examples: int
    """In the training set."""
    digests: dict[str, str]
    test_is_held_out: bool
    platform: str
    devices: int
    init_from: str = ""
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    versions: dict[str, str] = field(default_factory=_versions)

    def __post_init__(self) -> None:
        for layer in self.recipe.network.layers(1).values():
            if layer.activation not in _ACTIVATIONS:
                names = ", ".join(filter(None, _ACTIVATIONS))
                raise InputError(f"a run can record only these activations, by name: {names}")

    def to_json(self) -> str:
        """The text of `run.json`."""
        return json.dumps({"format": FORMAT, **dataclasses.asdict(self)}, indent=2) + "\n"


def read_description(folder: Path) -> Description:
    """The description in a run's or a checkpoint's folder."""
    path = folder / FILE_NAME
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored.pop("format")) <= FORMAT:
            return _from_fields(stored)
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise DamageError(f"{path} is damaged or missing ({error})") from error
    raise InputError(
        f"{folder} is in run format {version}, newer than this lenet-jax reads ({FORMAT}): upgrade"
    )


def with_latest_places(description: Description, run_folder: Path) -> Description:
    """A checkpoint's description, with the data where its run was last told that it is."""
    with contextlib.suppress(InputError):
        latest = read_description(run_folder)
        if latest.created == description.created:
            places = {"data": latest.recipe.data, "test_data": latest.recipe.test_data}
            recipe = dataclasses.replace(description.recipe, **places)
            return dataclasses.replace(description, recipe=recipe)
    return description


def _from_fields(stored: dict[str, Any]) -> Description:
    network = stored["recipe"]["network"]
    network |= {
        "convs": tuple(Conv(**layer) for layer in network["convs"]),
        "hidden": tuple(Dense(**layer) for layer in network["hidden"]),
        "size": tuple(network["size"]),
    }
    stored |= {
        "recipe": Recipe(**stored["recipe"] | {"network": Architecture(**network)}),
        "classes": tuple(map(str, stored["classes"])),
        "preparation": Preparation(stored["preparation"]["kind"], network["size"]),
        "created": datetime.fromisoformat(stored["created"]).astimezone(UTC).isoformat(),
        "devices": min(max(int(stored["devices"]), 1), 4096),
    }
    return Description(**stored)
