"""What tells runs apart: their names, the settings that differ, and how well they did."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lenet_jax.recipes import SETTINGS, SOURCES
from lenet_jax.redesigning import settings_of
from lenet_jax.runs.description import Description, read_description
from lenet_jax.runs.folder import Metrics, Run

_WITHOUT_EFFECT = ("log_every", "save_every")


class Compared(NamedTuple):
    """One run among others."""

    run: Run
    description: Description
    differing: dict[str, str]
    row: Metrics
    """The figures of the epoch that commands use, if it has any."""

    @property
    def name(self) -> str:
        """The one that it was given, or else that of its module or its recipe."""
        description = self.description
        return description.name or description.supplied.get("model", description.recipe.name)


def compare(runs: Sequence[Run]) -> list[Compared]:
    """Each run, with its value of every setting on which they do not all agree."""
    descriptions = [read_description(run.path) for run in runs]
    each = [*map(all_settings, descriptions)]
    differing = [name for name in each[0] if len({own[name] for own in each}) > 1] if each else []
    for name in {*SOURCES, "init_from"} & {*differing}:  # a folder's own name may be enough
        if len({Path(own[name]).name for own in each}) == len({own[name] for own in each}):
            each = [own | {name: Path(own[name]).name} for own in each]
    return [
        Compared(run, description, {name: own[name] for name in differing}, _used_row(run))
        for run, description, own in zip(runs, descriptions, each, strict=True)
    ]


def all_settings(description: Description) -> dict[str, str]:
    """Everything that decides a run's result, in words."""
    recipe, supplied = description.recipe, description.supplied
    settings = {name: getattr(recipe, name) for name in SETTINGS if name not in _WITHOUT_EFFECT}
    network = settings_of(recipe.network)
    settings |= dict.fromkeys(network, "") if "model" in supplied else network
    settings |= {"model": "", "variables": "", "init_from": description.init_from} | supplied
    return {name: in_words(value) for name, value in settings.items()}


def in_words(value: Any) -> str:
    """A setting's value, fit for a folder's name too."""
    return "-".join(map(str, value)) or "none" if isinstance(value, tuple) else str(value)


def _used_row(run: Run) -> Metrics:
    rows = run.metrics()
    best = run.best_epoch()
    return next((row for row in rows if row["epoch"] == best), rows[-1] if rows else {})
