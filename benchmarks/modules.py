"""Users' modules, written with stock layers: our loop beside the textbook one and PyTorch."""

import argparse

import flax.linen as nn
import jax
import torch

from benchmarks import twin
from benchmarks.epoch import ours, random_data, textbook
from benchmarks.timing import race, report
from lenet_jax import architecture, devices
from lenet_jax.architecture import Architecture, Conv, Dense
from lenet_jax.modules.users import users_network, with_divisibility
from lenet_jax.recipes import Recipe
from tests.stock import Stock


class Stack(nn.Module):
    """Convolutions with the given options, each followed by batch norm if asked for."""

    convs: tuple[dict, ...]
    batch_norm: bool = False
    own_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        for options in self.convs:
            x = nn.Conv(**options)(x)
            x = nn.BatchNorm(not train)(x) if self.batch_norm else x
            x = nn.relu(x - x.mean(0) if self.own_norm else x)
        x = nn.Dropout(0.1, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(10)(x)


def conv(features: int, side: int, **options: object) -> dict:
    return {"features": features, "kernel_size": (side, side), **options}


class Centre(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x - x.mean(0)


def in_pytorch(module: Stack | Stock, shape: tuple[int, int, int]) -> torch.nn.Module:
    """The same layers, with the same numbers of inputs and outputs."""
    if isinstance(module, Stock):
        return twin.network(module.architecture)
    layers = []
    for options in module.convs:
        side, dilation = options["kernel_size"][0], options.get("kernel_dilation", 1)
        stride, groups = options.get("strides", 1), options.get("feature_group_count", 1)
        sizes = options["features"], side, stride, side // 2 * dilation, dilation, groups
        layers.append(torch.nn.LazyConv2d(*sizes))
        layers += [torch.nn.LazyBatchNorm2d()] if module.batch_norm else []
        layers += [Centre(), torch.nn.ReLU()] if module.own_norm else [torch.nn.ReLU()]
    model = torch.nn.Sequential(
        *layers, torch.nn.Flatten(), torch.nn.Dropout(0.1), torch.nn.LazyLinear(10)
    )
    model(torch.zeros(2, shape[2], *shape[:2]))
    return model.to(twin.DEVICE, memory_format=torch.channels_last)


def stock(*convs: Conv, dense: int = 0) -> Stock:
    return Stock(Architecture(convs, (Dense(dense),) if dense else ()))


GREY, COLOUR = (28, 28, 1), (32, 32, 3)
STRIDED = conv(16, 3, strides=2), conv(32, 3, strides=2)
MODULES = {
    "lenet": (Stock(), GREY, 30_720),
    "lenet, gelu": (Stock(architecture.lenet(activation="gelu")), GREY, 10_240),
    "lenet, colour": (Stock(architecture.CIFAR_LENET), COLOUR, 10_240),
    "dense only": (Stock(architecture.PERCEPTRON), GREY, 30_720),
    "5x5, 16 and 32": (stock(Conv(16, 5, 2), Conv(32, 5, 2)), GREY, 2560),
    "5x5, 20 and 50": (stock(Conv(20, 5), Conv(50, 5), dense=500), GREY, 2560),
    "5x5, 32 and 64": (stock(Conv(32, 5, 2), Conv(64, 5, 2), dense=128), GREY, 1280),
    "3x3, one pool": (stock(Conv(32, 3, pooling=None), Conv(64, 3), dense=128), GREY, 1280),
    "3x3, mean pools": (
        stock(Conv(32, 3, 1, pooling="avg"), Conv(64, 3, 1, pooling="avg"), dense=256),
        GREY,
        1280,
    ),
    "strided, batch norm": (Stack(STRIDED, batch_norm=True), GREY, 5120),
    "strided, own norm": (Stack(STRIDED, own_norm=True), GREY, 5120),
    "depthwise": (Stack((STRIDED[0], conv(16, 3, feature_group_count=16))), GREY, 1280),
    "dilated": (Stack((STRIDED[0], conv(16, 3, kernel_dilation=2))), GREY, 5120),
    "7x7 and 1x1": (Stack((conv(32, 7, strides=2), conv(32, 1), conv(32, 5))), COLOUR, 1280),
    "11x11": (Stack((conv(16, 11, strides=4),)), COLOUR, 5120),
    "wide, batch norm": (Stock(architecture.COLOUR_NET), COLOUR, 512),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES)
    devices.start()
    for name in parser.parse_args().modules:
        module, shape, examples = MODULES[name]
        recipe, data = Recipe(), random_data(examples, shape)
        network = with_divisibility(users_network(module, shape, 10))
        rivals = {"ours": ours(recipe, data, network), "textbook": textbook(recipe, data, module)}
        model = in_pytorch(module, shape)
        assert network.cost.parameters == sum(each.numel() for each in model.parameters())
        rivals["torch"] = twin.Twin(recipe, data.images, data.labels, False, model).epoch
        times = {rival: t * 60_000 / examples for rival, t in race(rivals, 3).items()}
        report(name, times)


if __name__ == "__main__":
    main()
