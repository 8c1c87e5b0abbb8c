"""The networks, as Flax Linen modules.

>>> import jax, jax.numpy as jnp
>>> images = jnp.zeros((3, 28, 28, 1))
>>> variables = LeNet().init(jax.random.key(0), images)
>>> LeNet().apply(variables, images).shape
(3, 10)
"""

from functools import partial

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from lenet_jax import architecture as described
from lenet_jax.architecture import Activation, Architecture, Conv, Pooling
from lenet_jax.layers import ConvBlock, DenseBlock, Training

Images = Float[ArrayLike, "*batch height width channels"]
Logits = Float[Array, "*batch classes"]


class LeNet(nn.Module):
    """LeNet (LeCun et al., 1998) with ReLU and max-pooling: 44,426 parameters by default."""

    num_classes: int = 10
    channels: tuple[int, ...] = (6, 16)
    features: tuple[int, ...] = (120, 84)
    activation: Activation = "relu"
    pooling: Pooling = "max"

    @nn.compact
    def __call__(self, images: Images) -> Logits:
        layout = described.lenet(self.channels, self.features, self.activation, self.pooling)
        return _forward(layout, self.num_classes, images, None)


class Net(nn.Module):
    """Any `Architecture`. `train=True` turns on dropout and batch statistics."""

    architecture: Architecture
    num_classes: int = 10

    @nn.compact
    def __call__(self, images: Images, train: bool | Training = False) -> Logits:
        training = train if isinstance(train, Training) else Training() if train else None
        return _forward(self.architecture, self.num_classes, images, training)


LeNet5 = partial(Net, described.LENET5)
ConvNet = partial(Net, described.CONVNET)
MLP = partial(Net, described.PERCEPTRON)
LeNet32 = partial(Net, described.LENET32)
LeNet32BN = partial(Net, described.LENET32_BN)
LeNet32Wide = partial(Net, described.LENET32_WIDE)
FashionNet = partial(Net, described.FASHION_NET)


def _forward(
    architecture: Architecture, num_classes: int, images: Images, training: Training | None
) -> Logits:
    x = jnp.asarray(images)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"pixels must be floats, not {x.dtype}: divide 8-bit images by 255")
    if x.ndim < 3 or x.shape[-1] > min(x.shape[-3:-1]) // 2:
        raise ValueError(f"images must be (..., height, width, channels), not {x.shape}")
    batch = x.shape[:-3]
    x = x if x.ndim == 4 else x.reshape(-1, *x.shape[-3:])
    for name, layer in architecture.layers(num_classes).items():
        if isinstance(layer, Conv):
            x = ConvBlock(layer, architecture, name=name)(x, training)
        else:
            x = DenseBlock(layer, architecture, name=name)(x, training)
    return x.reshape(*batch, *x.shape[1:])
