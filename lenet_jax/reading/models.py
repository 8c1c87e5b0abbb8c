"""The two descendants of LeNet that find and read lines. Both take images of any width."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from lenet_jax.architecture import Conv
from lenet_jax.layers.blocks import ConvBlock
from lenet_jax.synthesis.alphabet import BLANK
from lenet_jax.synthesis.lines import UPSIDE_DOWN_SHARE
from lenet_jax.synthesis.pages import MAPS

LINE_OUTPUTS = BLANK + 6
"""A score for each character and for none; four edges of a box; and a vote for "upside down"."""


def upside_down_logit(votes: Any) -> Any:
    """From the sum of a line's votes. Without any, the odds are those of the training set."""
    return 0.1 * votes + math.log(UPSIDE_DOWN_SHARE / (1 - UPSIDE_DOWN_SHARE))


def _block(channels: int, kernel: int = 3, pool: bool = False) -> ConvBlock:
    layer = Conv(channels, kernel, kernel // 2, pooling="max" if pool else None, batch_norm=True)
    return ConvBlock(layer)


class LineNet(nn.Module):
    """LeNet swept along a line, as in LeCun et al. (1998, section VII), and trained by CTC."""

    features: int = 192

    @nn.compact
    def __call__(
        self, strips: Float[Array, "batch 32 width 1"], train: bool = False
    ) -> Float[Array, "batch width/2 outputs"]:
        x = _block(16, 5, pool=True)(strips, train)
        x = _block(48, pool=True)(x, train)  # 8 rows, and a column for every 4 pixels
        for channels in (64, 96):  # pool the rows alone, down to 2
            x = _block(channels)(x, train)
            x = jnp.maximum(x[:, ::2], x[:, 1::2])
        x = nn.Dense(self.features)(jnp.concatenate([x[:, 0], x[:, 1]], -1))
        # Each column then consults ones ever further away: is it in a word? Is this gap a wide one?
        for reach in (1, 2, 4, 2):
            y = jnp.pad(nn.LayerNorm()(x), ((0, 0), (reach, reach), (0, 0)))
            y = jnp.concatenate([y[:, i * reach :][:, : x.shape[1]] for i in range(3)], -1)
            x += nn.Dense(self.features)(nn.relu(nn.Dense(self.features)(y)))
        # Two answers for each column leave room for a blank between narrow, repeated digits.
        outputs = nn.Dense(2 * LINE_OUTPUTS, name="output")(nn.LayerNorm()(x))
        return outputs.reshape(len(x), -1, LINE_OUTPUTS)


class PageNet(nn.Module):
    """LeNet's pyramid, and a way back up it (a U-Net), to maps a quarter of the picture's size."""

    @nn.compact
    def __call__(
        self, tiles: Float[Array, "batch height width 1"], train: bool = False
    ) -> Float[Array, "batch height/4 width/4 maps"]:
        x = _block(16, 5, pool=True)(tiles, train)
        quarter = _block(32, pool=True)(x, train)
        eighth = _block(48, pool=True)(quarter, train)
        x = _block(64, pool=True)(eighth, train)
        x += _block(64)(_block(64)(x, train), train)
        x = _block(48)(eighth + _doubled(nn.Dense(48)(x)), train)
        x = _block(24)(quarter + _doubled(nn.Dense(32)(x)), train)
        return nn.Dense(len(MAPS), name="output")(x)


def _doubled(x: Array) -> Array:
    return jnp.repeat(jnp.repeat(x, 2, 1), 2, 2)
