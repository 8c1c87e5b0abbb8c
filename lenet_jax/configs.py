"""Settings in a TOML file, the layers one by one included."""

import json
import os
import tomllib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from lenet_jax.architecture import Conv, Dense
from lenet_jax.errors import InputError, as_keys, suggestion
from lenet_jax.output.encodings import encoding_of
from lenet_jax.overrides import override, plain_value, recipe_named
from lenet_jax.recipes import OPTIMIZERS, SETTINGS, SOURCES, Recipe
from lenet_jax.redesigning import check_value

_LAYERS = {"convs": Conv, "hidden": Dense}
_INITIALISERS = {"kernel_init": ("glorot", "fan-in"), "bias_init": ("zeros", "fan-in")}
_LARGEST = 1 << 20


def to_toml(recipe: Recipe) -> str:
    """A recipe as a file that gives the same recipe again."""

    def line(name: str, value: Any) -> str:
        return f"{name} = {json.dumps('none' if value is None else value)}"

    lines = [line("recipe", recipe.name) + "  # gives whatever this file leaves out"]
    lines += [
        f"{line(n, getattr(recipe, n))}  # {s.metadata['about']}" for n, s in SETTINGS.items()
    ]
    lines += [line(name, getattr(recipe.network, name)) for name in _INITIALISERS]
    lines += [line(part, []) for part in _LAYERS if not getattr(recipe.network, part)]
    for part in _LAYERS:
        for layer in getattr(recipe.network, part):
            lines += ["", f"[[{part}]]", *(line(n, getattr(layer, n)) for n in _keys(part))]
    return "\n".join(lines)


def configured(
    config: str | os.PathLike[str] | None, recipe: Recipe | str | None, given: dict[str, Any]
) -> tuple[Recipe | None, dict[str, Any]]:
    """The recipe to start from, and the file's settings under those that were `given` besides."""
    recipe = recipe_named(recipe) if isinstance(recipe, str) else recipe
    if not config:
        return recipe, given
    try:
        recipe, stored = _read(Path(config), recipe)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{config}: {as_keys(str(error))}") from None
    base = recipe or recipe_named("lenet")
    if given.get("optimizer", optimizer := stored.get("optimizer", base.optimizer)) != optimizer:
        # Another optimiser brings its own rate, unless the file has changed the recipe's.
        stored = {
            n: v for n, v in stored.items() if n not in OPTIMIZERS["sgd"] or v != getattr(base, n)
        }
    return recipe, stored | given


def _read(path: Path, recipe: Recipe | None) -> tuple[Recipe | None, dict[str, Any]]:
    with path.open("rb") as file:
        if len(contents := file.read(_LARGEST)) == _LARGEST:
            raise InputError("too large for a file of settings")
    text = contents.decode(encoding_of(contents) or "ascii", "replace")
    settings = {n: _value(n, value, path) for n, value in _plain_keys(tomllib.loads(text)).items()}
    named = settings.pop("recipe", None)
    recipe = recipe or (recipe_named(named) if named else None)
    base = recipe or recipe_named("lenet")
    # Printed copies hold these whatever the optimiser and the schedule.
    if settings.get("momentum") == 0 and settings.get("optimizer", base.optimizer) != "sgd":
        del settings["momentum"]
    if settings.get("warmup_steps") == base.warmup_steps:
        del settings["warmup_steps"]
    override(base, **settings)  # so that a message can name the file
    return recipe, settings


def _value(name: str, value: Any, path: Path) -> Any:
    if name == "network" or (isinstance(value, dict) and name not in _LAYERS):
        raise InputError(
            f"[{name}] is no section: settings stand at the top, as `recipes NAME` shows"
        )
    if name in ("recipe", "name"):
        return str(value)
    if name in _LAYERS:
        if not isinstance(value, list) or not all(isinstance(layer, dict) for layer in value):
            raise InputError(f"each layer must begin with [[{name}]]")
        return tuple(_layer(name, number, layer) for number, layer in enumerate(value, 1))
    if value not in _INITIALISERS.get(name, [value]):
        raise InputError(f"{name} must be one of {', '.join(_INITIALISERS[name])}")
    if name in SOURCES and isinstance(value, str) and value and (path.parent / value).exists():
        return str(path.parent / value)
    return plain_value(name, value)


def _layer(part: str, number: int, given: dict[str, Any]) -> Conv | Dense:
    given, place = _plain_keys(given), f"[[{part}]] number {number}"
    for key, value in given.items():
        if key not in _keys(part):
            raise InputError(f"{place} has no setting {key}{suggestion(key, _keys(part))}")
        if value == "none" and key in ("activation", "pooling"):
            given[key] = None
        elif key == "pad" and isinstance(value, str):
            raise InputError(f"pad in {place} must be a number of pixels")
        else:
            value = (value,) if key in ("channels", "features") else value
            check_value("padding" if key == "pad" else key, value, f"{key} in {place}")
    for field in fields(_LAYERS[part]):
        if field.default is MISSING and field.name not in given:
            raise InputError(f"{place} lacks {field.name}")
    return _LAYERS[part](**given)


def _keys(part: str) -> list[str]:
    return [field.name for field in fields(_LAYERS[part]) if field.name != "span"]


def _plain_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Keys may be spelled as the flags are."""
    return {key.replace("-", "_"): value for key, value in table.items()}
