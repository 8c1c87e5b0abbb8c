"""What the line and page networks are trained to minimise, and by which optimiser."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from lenet_jax.reading.models import upside_down_logit
from lenet_jax.recipes import Recipe
from lenet_jax.synthesis import lines, pages
from lenet_jax.synthesis.alphabet import ALPHABET, BLANK, SPACE
from lenet_jax.training.optimizers import schedule

_MAP_WEIGHTS = (30, 20, 8, 8, 3, 5, 15)


def line_loss(
    outputs: Float[Array, "batch frames outputs"], labels: Float[Array, "batch frames 7"]
) -> Float[Array, " batch"]:
    """CTC (Graves et al., 2006), with smaller terms for where each character is."""
    labels = labels.astype(jnp.float32)
    logits, boxes, votes = jnp.split(outputs, (BLANK + 1, BLANK + 5), -1)
    text = labels[:, : labels.shape[1] // 2, lines.TEXT].astype(jnp.int32)
    # Plain CTC does not mind where it reads a character, but a box needs that to be at its centre.
    # So count only the alignments that have a space or a blank everywhere else.
    is_character = jnp.arange(BLANK + 1)[None, None] < ALPHABET.index(SPACE)
    allowed = logits - 30 * labels[..., lines.AWAY, None] * is_character
    no_padding = jnp.zeros(logits.shape[:2])
    reading = optax.ctc_loss(allowed, no_padding, text, (text == BLANK) * 1.0, blank_id=BLANK)
    straying = (jax.nn.logsumexp(logits, -1) - jax.nn.logsumexp(allowed, -1)).sum(1)
    misplacing = _where_known(_distance, boxes, labels[..., lines.BOX]).sum((1, 2))
    is_upside_down = labels[:, 0, lines.UPSIDE_DOWN]
    turning = optax.sigmoid_binary_cross_entropy(
        upside_down_logit(votes.sum((1, 2))), is_upside_down
    )
    return (1 - is_upside_down) * (reading + straying + 0.04 * misplacing) + turning


def page_loss(
    outputs: Float[Array, "batch rows cols maps"], labels: Float[Array, "batch rows cols maps"]
) -> Float[Array, " batch"]:
    """Cross-entropy on each map of yes and no, and distance on the map of heights."""
    labels, last = labels.astype(jnp.float32), pages.HEIGHT
    marks = _where_known(
        optax.sigmoid_binary_cross_entropy, outputs[..., :last], labels[..., :last]
    )
    heights = _where_known(_distance, outputs[..., last:], labels[..., last:])
    return jnp.concatenate([marks, heights], -1).mean((1, 2)) @ jnp.array(_MAP_WEIGHTS, float)


def muon(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024), which here learns more from each example than AdamW does."""

    def matrices(params: Any) -> Any:
        def axes(path: Any, leaf: Array) -> Any:
            is_hidden = leaf.ndim > 1 and path[0].key != "output"
            inputs = tuple(range(leaf.ndim - 1))
            return optax.contrib.MuonDimensionNumbers(inputs, leaf.ndim - 1) if is_hidden else None

        return jax.tree.map_with_path(axes, params)

    share = schedule(recipe, steps)
    return optax.chain(
        optax.clip_by_global_norm(20.0),
        optax.contrib.muon(
            lambda step: recipe.learning_rate * share(step),
            weight_decay=recipe.weight_decay,
            muon_weight_dimension_numbers=matrices,
            consistent_rms=0.2,
        ),
    )


def _where_known(loss: Any, outputs: Array, targets: Array) -> Array:
    return jnp.where(jnp.isnan(targets), 0, loss(outputs, jnp.nan_to_num(targets)))


def _distance(outputs: Array, targets: Array) -> Array:
    return jnp.abs(outputs - targets)
