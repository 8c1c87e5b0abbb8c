"""LeNet-5 as LeCun, Bottou, Bengio and Haffner describe it in "Gradient-based learning applied to
document recognition" (1998), written as a user's own module: `python examples/lenet5.py [EPOCHS]`.

The network and its loss are the paper's, with its 60,000 trainable parameters. The optimiser is
not (theirs was a stochastic Levenberg-Marquardt method), and the digits' bitmaps are drawn anew.
"""

import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import lenet_jax

# The maps of S2 that each of C3's sixteen maps reads (the paper's table I).
CONNECTIONS = (
    *([(first + i) % 6 for i in range(3)] for first in range(6)),
    *([(first + i) % 6 for i in range(4)] for first in range(6)),
    *([0, 1, 3, 4], [1, 2, 4, 5], [0, 2, 3, 5]),
    [0, 1, 2, 3, 4, 5],
)

# What F6's 84 units should show for each digit, as a picture of 12 rows and 7 columns.
BITMAPS = """
..###.. ...##.. .#####. ####### ....##. ####### ..####. ####### .#####. .#####.
.##.##. ..###.. ##...## .....## ...###. ##..... .##.... .....## ##...## ##...##
##...## .####.. .....## ....##. ..####. ##..... ##..... .....## ##...## ##...##
##...## ...##.. .....## ...##.. .##.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ..####. ##..##. ######. ######. ....##. .##.##. ##...##
##...## ...##.. ...##.. .....## ##..##. .....## ###..## ...##.. ..###.. ##..###
##...## ...##.. ..##... .....## ####### .....## ##...## ...##.. .##.##. .######
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... ##...## ....##. ##...## ##...## ..##... ##...## ....##.
.##.##. ...##.. ####### ##...## ....##. ##...## ##...## ..##... ##...## ...##..
..###.. .###### ####### .#####. ....##. .#####. .#####. ..##... .#####. .###...
"""
_ROWS = np.array([[list(cell) for cell in row.split()] for row in BITMAPS.split("\n") if row])
TARGETS = np.where(_ROWS == "#", 1.0, -1.0).swapaxes(0, 1).reshape(10, 84)


def squash(x: jax.Array) -> jax.Array:
    return 1.7159 * jnp.tanh(2 / 3 * x)


class Subsampling(nn.Module):
    """Each 2x2 window's sum, times a trainable coefficient and plus a trainable bias."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (1, 1, 1, x.shape[-1])
        coefficient = self.param("coefficient", nn.initializers.constant(0.25), shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        return squash(4 * nn.avg_pool(x, (2, 2), (2, 2)) * coefficient + bias)


class SparseConv(nn.Module):
    """A 5x5 convolution that has weights only for the pairs of maps in `CONNECTIONS`."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs, outputs = np.array([(i, o) for o, maps in enumerate(CONNECTIONS) for i in maps]).T
        weights = self.param("kernel", nn.initializers.normal(0.1), (5, 5, len(inputs)))
        bias = self.param("bias", nn.initializers.zeros, (1, 1, 1, 16))
        kernel = jnp.zeros((5, 5, 6, 16)).at[:, :, inputs, outputs].set(weights)
        layout = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout)
        return squash(y + bias)


class LeNet5(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        # The digit stands in a 32x32 field, with the background at -0.1 and the ink at 1.175.
        x = jnp.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0))) * 1.275 - 0.1
        x = squash(nn.Conv(6, (5, 5), padding="VALID", name="C1")(x))  # 28x28x6
        x = Subsampling(name="S2")(x)  # 14x14x6
        x = SparseConv(name="C3")(x)  # 10x10x16
        x = Subsampling(name="S4")(x)  # 5x5x16
        x = squash(nn.Dense(120, name="C5")(x.reshape(len(x), -1)))
        x = squash(nn.Dense(84, name="F6")(x))
        # Each output is a radial basis function: a penalty, the squared distance from a bitmap.
        return -((x[:, None] - TARGETS[None]) ** 2).sum(-1)


def loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The paper's equation 9: lower the right class's penalty, and raise those of the others."""
    penalty = -jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]
    rubbish = -0.1  # the logit of a class that stands for "none of these"
    return penalty + jnp.logaddexp(rubbish, jax.nn.logsumexp(logits, 1))


if __name__ == "__main__":
    epochs = int(sys.argv[1]) if sys.argv[1:] else 20
    settings = {"learning_rate": 3e-3, "schedule": "cosine", "batch_size": 64}
    run = lenet_jax.train(model=LeNet5(), loss=loss, epochs=epochs, **settings)
    print(f"Test error {1 - run.history[-1]['test_acc']:.2%}; the paper's is 0.95%.")
