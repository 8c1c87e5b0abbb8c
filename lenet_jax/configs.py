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
    stored = _read(Path(config)) if config else {}
    named = stored.pop("recipe", None)
    recipe = recipe or named
    recipe = recipe_named(recipe) if isinstance(recipe, str) else recipe
    # What belongs to the file's optimiser, or to its data, goes with it.
    followers = {"optimizer": OPTIMIZERS["sgd"], "data": (*SOURCES[1:], "label_column")}
    for leader, names in followers.items():
        if leader in given and stored.get(leader, given[leader]) != given[leader]:
            stored = {name: value for name, value in stored.items() if name not in names}
    return recipe, stored | given


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            if len(contents := file.read(_LARGEST)) == _LARGEST:
                raise InputError("too large for a file of settings")
        stored = _plain_keys(
            tomllib.loads(contents.decode(encoding_of(contents) or "ascii", "replace"))
        )
        base = recipe_named(str(stored.get("recipe", "lenet")))
        settings = {name: _value(name, value, path) for name, value in stored.items()}
        # Printed copies hold these whatever the optimiser and the schedule.
        for name, idle in {"momentum": 0, "warmup_steps": base.warmup_steps}.items():
            is_sgd = name == "momentum" and settings.get("optimizer", base.optimizer) == "sgd"
            if settings.get(name) == idle and not is_sgd:
                del settings[name]
        override(base, **{n: v for n, v in settings.items() if n not in ("recipe", "name")})
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {as_keys(str(error))}") from None
    return settings


def _value(name: str, value: Any, path: Path) -> Any:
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
