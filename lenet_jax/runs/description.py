"""What a run says about itself in `run.json`."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import json
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lenet_jax import __version__
from lenet_jax.architecture import ACTIVATIONS, Activation
from lenet_jax.data.labels import type_of_names
from lenet_jax.errors import DamageError, InputError
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import SOURCES, Recipe

FORMAT = 2
FILE_NAME = "run.json"
ARRAYS, DIGESTS = "arrays", "SHA256SUMS"
"""What else a checkpoint's folder holds."""

IMPORTED = "weights"
"""The key of `Description.supplied` that names the file which a run was made from."""

PLACES = (*SOURCES, "label_column")
"""The settings that may change when the data has moved."""


def _versions() -> dict[str, str]:
    libraries = ("jax", "flax", "optax", "orbax-checkpoint", "numpy")
    ours = {"lenet-jax": __version__, "python": platform.python_version()}
    return ours | {name: importlib.metadata.version(name) for name in libraries}


@dataclass(frozen=True)
class Description:
    """All that is needed to use a run's weights or to continue it, but for the user's own code."""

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
    label_type: str = "str"
    supplied: dict[str, str] = field(default_factory=dict)
    """The name of each model, optimizer, loss or set of variables that the user brought."""
    begun_in_format: int = FORMAT
    """A run keeps the rules by which its data was first read and split."""
    name: str = ""
    """The user's label for the run."""
    created: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    versions: dict[str, str] = field(default_factory=_versions)

    def __post_init__(self) -> None:
        for layer in self.recipe.network.layers(1).values():
            if layer.activation not in (None, *ACTIVATIONS):
                names = ", ".join(ACTIVATIONS)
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
            return _from_fields(stored, version)
    except Exception as error:  # the file may hold any JSON at all
        raise DamageError(f"{path} is damaged or missing ({error})") from error
    raise InputError(
        f"{folder} is in run format {version}, newer than this lenet-jax reads ({FORMAT}): upgrade"
    )


def latest_description(run_folder: Path, description: Description) -> Description:
    """The run's own copy of a checkpoint's `description`, which knows where its data has moved
    and how far it was extended. Without a sound one, it is `description` itself."""
    with contextlib.suppress(InputError):
        if (latest := read_description(run_folder)).created == description.created:
            return latest
    return description


def with_places_of(description: Description, latest: Description) -> Description:
    """`description`, with the data where `latest` has it."""
    places = {name: getattr(latest.recipe, name) for name in PLACES}
    return dataclasses.replace(
        description, recipe=dataclasses.replace(description.recipe, **places)
    )


def _from_fields(stored: dict[str, Any], version: int) -> Description:
    if version == 1:
        stored |= {"begun_in_format": 1, "label_type": type_of_names(stored["classes"])}
    stored["created"] = datetime.fromisoformat(stored["created"]).astimezone(UTC).isoformat()
    stored["devices"] = min(max(int(stored["devices"]), 1), 4096)
    return structured(stored, Description)


def structured[Kind](stored: Any, kind: type[Kind]) -> Kind:
    """One of our dataclasses, from its JSON."""
    return _converter().structure(stored, kind)


@functools.cache
def _converter() -> Any:
    import cattrs

    converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)
    converter.register_structure_hook(Activation, lambda name, _: name)  # pyright: ignore
    return converter
