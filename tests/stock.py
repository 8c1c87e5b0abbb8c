"""The networks on Flax's own layers: the tests' oracle, and a baseline for the benchmarks."""

import flax.linen as nn

from lenet_jax.architecture import LENET, Architecture, Conv


class Stock(nn.Module):
    architecture: Architecture = LENET
    num_classes: int = 10

    @nn.compact
    def __call__(self, x, train=False):
        for name, layer in self.architecture.layers(self.num_classes).items():
            act = layer.activation or (lambda x: x)
            act = act if callable(act) else getattr(nn, act)
            if not isinstance(layer, Conv):
                x = act(nn.Dense(layer.features, name=name)(x.reshape(len(x), -1)))
                continue
            x = nn.Conv(layer.channels, (layer.kernel,) * 2, padding=layer.pad, name=name)(x)
            if layer.batch_norm:
                x = nn.BatchNorm(not train, momentum=0.9, name=f"{name}_norm")(x)
            x = act(x)
            if layer.pooling:
                x = {"max": nn.max_pool, "avg": nn.avg_pool}[layer.pooling](x, (2, 2), (2, 2))
        return x


def as_stock(variables):
    """Our variables with each block's batch norm moved out beside it. Nothing else changes."""
    moved = {}
    for collection, layers in variables.items():
        moved[collection] = {}
        for name, own in layers.items():
            if rest := {key: value for key, value in own.items() if key != "norm"}:
                moved[collection][name] = rest
            if "norm" in own:
                moved[collection][f"{name}_norm"] = own["norm"]
    return moved
