"""The networks, as Flax Linen modules.

>>> import jax, jax.numpy as jnp
>>> images = jnp.zeros((3, 28, 28, 1))
>>> variables = LeNet().init(jax.random.key(0), images)
>>> LeNet().apply(variables, images).shape
(3, 10)
"""

from functools import partial

import flax.linen as nn
from jaxtyping import Array, ArrayLike, Float

from lenet_jax import architecture
from lenet_jax.architecture import Activation, Architecture, Conv, Dense, Pooling
from lenet_jax.layers.blocks import ConvBlock, DenseBlock, as_batch

type Images = Float[ArrayLike, "*batch height width channels"]
type Logits = Float[Array, "*batch classes"]


class LeNet(nn.Module):
    """LeNet (LeCun et al., 1998) with ReLU and max-pooling: 44,426 parameters by default."""

    num_classes: int = 10
    channels: tuple[int, ...] = (6, 16)
    features: tuple[int, ...] = (120, 84)
    activation: Activation = "relu"
    pooling: Pooling = "max"

    @nn.compact
    def __call__(self, images: Images) -> Logits:
        x, batch_shape = as_batch(images)
        # Convolve with 5x5 kernels, activate, and pool 2x2 windows:
        #   28x28x1 -> 24x24x6 -> 12x12x6, and then -> 8x8x16 -> 4x4x16
        for number, channels in enumerate(self.channels, 1):
            conv = Conv(channels, kernel=5, activation=self.activation, pooling=self.pooling)
            x = ConvBlock(conv, name=f"conv{number}")(x)
        # Flatten, and go through fully connected layers: 256 -> 120 -> 84
        for number, features in enumerate(self.features, 1):
            x = DenseBlock(Dense(features, self.activation), name=f"dense{number}")(x)
        # The last has no activation, and gives a score for each class: 84 -> 10
        output = Dense(self.num_classes, activation=None)
        logits = DenseBlock(output, name=f"dense{len(self.features) + 1}")(x)
        return logits.reshape(*batch_shape, self.num_classes)


class Net(nn.Module):
    """The same for any list of layers. `train=True` turns on dropout and batch statistics."""

    architecture: Architecture
    num_classes: int = 10

    @nn.compact
    def __call__(self, images: Images, train: bool = False) -> Logits:
        x, batch_shape = as_batch(images)
        initializers = self.architecture.kernel_init, self.architecture.bias_init
        for name, layer in self.architecture.layers(self.num_classes).items():
            if isinstance(layer, Conv):
                x = ConvBlock(layer, *initializers, name=name)(x, train)
            else:
                x = DenseBlock(layer, *initializers, name=name)(x, train)
        return x.reshape(*batch_shape, *x.shape[1:])


LeNet5 = partial(Net, architecture.LENET5)
ConvNet = partial(Net, architecture.CONVNET)
MLP = partial(Net, architecture.PERCEPTRON)
LeNet32 = partial(Net, architecture.LENET32)
LeNet32BN = partial(Net, architecture.LENET32_BN)
LeNet32Wide = partial(Net, architecture.LENET32_WIDE)
FashionNet = partial(Net, architecture.FASHION_NET)
ColourNet = partial(Net, architecture.COLOUR_NET)
