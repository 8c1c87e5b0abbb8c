"""Starting a new run: from fresh weights, from given ones, or from another run's."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lenet_jax.architecture import summarize
from lenet_jax.data.fingerprints import Seen
from lenet_jax.data.opening import absolute
from lenet_jax.data.sources import Inheritance, load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.devices.cache import make_room
from lenet_jax.errors import InputError, argument
from lenet_jax.modules.network import Network, Variables, network_of
from lenet_jax.modules.users import blamed_on, name_of, users_network, with_divisibility
from lenet_jax.output.terminal import Progress
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES, SOURCES, Recipe
from lenet_jax.runs.description import PLACES, Description, latest_description
from lenet_jax.runs.examples import recalled
from lenet_jax.runs.folder import Run, new_folder
from lenet_jax.runs.leaves import check_shapes
from lenet_jax.runs.trained import Trained
from lenet_jax.training.job import Job
from lenet_jax.training.optimizers import warmup_steps
from lenet_jax.training.request import Request
from lenet_jax.training.state import State, init_state


def new_recipe(request: Request, parent: Trained | None) -> Recipe:
    """The settings of a new run. A fine-tuning's are its parent's, but for what is given."""
    if parent is None:
        return override(request.recipe or RECIPES["lenet"], **request.changes)
    if request.variables:
        raise InputError(f"give {argument('variables')} or {argument('init_from')}, not both")
    inherited = latest_description(parent.path.resolve().parent, parent.description).recipe
    kept = {name: getattr(inherited, name) for name in (*PLACES, "mean", "std")}
    base = replace(request.recipe, **kept) if request.recipe else inherited
    if request.changes.get("data", base.data) != base.data:  # both were about the old data
        base = replace(base, train_examples=0, patience=base.patience * bool(base.validation))
    recipe, (*size, channels) = override(base, **request.changes), parent.network.input_shape
    for name, differs in {"size": recipe.size != tuple(size), "grey": channels > 1}.items():
        if request.changes.get(name) and differs:
            raise InputError(
                f"{argument('init_from')} keeps its run's size and colours, "
                f"so {argument(name)} cannot change them"
            )
    return recipe


def new_splits(
    recipe: Recipe, request: Request, parent: Trained | None, progress: Progress
) -> Splits:
    """A new run's data, with nothing that its parent trained on in the sets to be scored."""
    if request.splits or parent is None:
        if request.splits:
            return request.splits.with_fewer(recipe.train_examples, recipe.seed)
        return load_splits(recipe, progress, None, request.in_memory)
    latest = latest_description(parent.path.resolve().parent, parent.description)
    seen = recalled(latest, parent.seen, progress)
    inheritance = Inheritance(parent.description.preparation, (seen or Seen()).training)
    splits = load_splits(recipe, progress, inheritance, request.in_memory)
    if seen is None:
        splits.remarks.append(
            f"The training set of {parent.path} is gone or changed, so the test set is not "
            "checked against it."
        )
    return splits


def new_job(
    recipe: Recipe, splits: Splits, request: Request, folder: Path, parent: Trained | None = None
) -> Job:
    """A run that is ready for its first epoch, in a new folder named as `folder` or nearly so."""
    places = {name: absolute(getattr(recipe, name)) for name in SOURCES}
    recipe = replace(fitted_to(recipe, splits), **places)
    check_warmup(recipe, request, len(splits.train))
    if recipe.patience and not splits.validation:
        raise InputError(
            f"{argument('patience')} needs a validation set, such as {argument('validation', 0.1)}"
        )
    state = first_state(recipe, splits, request, parent)
    supplied = {
        "model": request.model and name_of(state.network),
        "optimizer": request.optimizer and "optax",
        "loss": request.loss and getattr(request.loss, "__name__", "function"),
        "variables": request.variables and "arrays",
    }
    description = Description(
        recipe,
        splits.train.classes,
        splits.preparation,
        len(splits.train),
        splits.digests,
        splits.test_is_held_out,
        jax.default_backend(),
        jax.device_count(),
        init_from=str(parent.path.resolve()) if parent else "",
        label_type=splits.label_type,
        supplied={part: name for part, name in supplied.items() if name},
        name=request.name,
    )
    run = None
    if jax.process_index() == 0:
        run = Run(new_folder(folder.parent, folder.name))
        run.describe(description)
    return Job(run, description, splits, state)


def fitted_to(recipe: Recipe, splits: Splits) -> Recipe:
    """The recipe with a network that takes the data's images."""
    height, width, channels = splits.train.images.shape[1:]
    network = replace(recipe.network, size=(height, width), input_channels=channels)
    return replace(recipe, network=network)


def check_warmup(recipe: Recipe, request: Request, examples: int) -> None:
    """Refuse a warm-up that was asked for but would be cut short. A recipe's own just shrinks."""
    steps = recipe.total_steps(examples)
    if "warmup_steps" in request.changes and recipe.warmup_steps > warmup_steps(recipe, steps):
        raise InputError(
            f"{argument('warmup_steps')} may be at most a quarter of the run's {steps} steps"
        )


def first_state(recipe: Recipe, splits: Splits, request: Request, parent: Trained | None) -> State:
    """The state before the first step, on the host."""
    make_room()
    classes, steps = splits.train.classes, recipe.total_steps(len(splits.train))
    if request.model is None:
        summarize(recipe.network, len(classes))  # which refuses images that are too small
        network = network_of(recipe.network, len(classes))
    else:
        network = users_network(request.model, recipe.network.input_shape, len(classes))
        network = with_divisibility(network) if network.is_users else network
    if request.loss:
        _check_loss(request, network, splits)
    start = functools.partial(init_state, recipe, len(classes), steps, network, is_traced=False)
    variables = None
    if parent or request.variables:
        fresh = jax.device_get(start()).variables
        given = _inherited(fresh, classes, parent, network) if parent else request.variables
        variables = _checked(fresh, given or {}, parent)
    state = start(request.optimizer, request.loss, variables)
    if recipe.balance:
        counts = splits.train.counts
        weights = counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))
        state = state.replace(class_weights=weights.astype(np.float32))
    return jax.device_get(state)


def _check_loss(request: Request, network: Network, splits: Splits) -> None:
    def losses(variables: Variables) -> Any:
        assert request.loss
        labels = jnp.asarray(np.zeros_like(splits.train.labels[[0] * 3]))
        return request.loss(network.logits(variables, jnp.zeros((3, *network.input_shape))), labels)

    with blamed_on(argument("loss")):
        shape = jax.tree.map(jnp.shape, jax.eval_shape(losses, network.shapes))
    if shape != (3,):
        raise InputError(
            f"{argument('loss')} must give one value for each example, without taking their mean, "
            f"but for 3 examples it gives the shape {shape}"
        )


def _inherited(
    fresh: Variables, classes: tuple[str, ...], parent: Trained, network: Network
) -> Any:
    """The parent's variables, but a fresh last layer if the classes differ."""
    variables = jax.device_get(parent.variables)
    if classes == parent.classes or jax.tree.structure(variables) != jax.tree.structure(fresh):
        return variables
    if network.is_users:  # its last layer is known only by its shape's depending on the classes
        return jax.tree.map(
            lambda old, new: old if old.shape == new.shape else new, variables, fresh
        )
    params, last = dict(variables["params"]), list(parent.recipe.network.layers(1))[-1]
    if set(classes) == set(parent.classes):
        order = [parent.classes.index(name) for name in classes]
        params[last] = jax.tree.map(lambda leaf: leaf[..., order], params[last])
    else:
        params[last] = fresh["params"][last]
    return {**variables, "params": params}


def _checked(fresh: Variables, given: Mapping[str, Any], parent: Trained | None) -> Variables:
    """`given` in the form of `fresh`, which supplies any collections that it lacks."""
    variables = {**fresh, **(given if "params" in given else {"params": given})}

    def shapes(tree: Any) -> dict[str, Any]:
        return {jax.tree_util.keystr(p): np.shape(x) for p, x in jax.tree.leaves_with_path(tree)}

    origin = f"the weights in {parent.path}" if parent else f"the {argument('variables')}"
    check_shapes(shapes(fresh), shapes(variables), f"{origin} belong to a network of another shape")
    leaves = zip(jax.tree.leaves(variables), jax.tree.leaves(fresh), strict=True)
    return jax.tree.structure(fresh).unflatten(np.asarray(x, like.dtype) for x, like in leaves)
