"""A recipe in PyTorch at its best, built from the same description.

The data stays on the device as scaled floats, convolutions are channels-last and the optimiser is
fused. On a GPU, products are TF32 and the whole step replays as one CUDA graph. In PyTorch's favour
it skips the short last batch and any schedule.

Run as a script, it does the whole job of `scripts/train.py`, logging and saving included.
"""

import gzip
import math
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import lenet_jax
from lenet_jax.architecture import ACTIVATIONS, Architecture, Conv, summarize
from lenet_jax.recipes import RECIPES, Distortion, Recipe

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")
torch.backends.cudnn.benchmark = True

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "gelu": nn.GELU}


def network(architecture: Architecture) -> nn.Module:
    modules: list[nn.Module] = []
    inputs = (row.shape for row in summarize(architecture, 10))
    for layer, shape in zip(architecture.layers(10).values(), inputs, strict=False):
        activation = [_ACTIVATIONS[layer.activation]()] if layer.activation else []
        if isinstance(layer, Conv):
            modules.append(nn.Conv2d(shape[-1], layer.channels, layer.kernel, padding=layer.pad))
            modules += [nn.BatchNorm2d(layer.channels)] if layer.batch_norm else []
            # Pooling first is the same function with a quarter of the activations.
            pool = [nn.MaxPool2d(2)] if layer.pooling == "max" else []
            rises = ACTIVATIONS[layer.activation or "identity"].rising
            modules += [*pool, *activation] if rises else [*activation, *pool]
            modules += [nn.AvgPool2d(2)] if layer.pooling == "avg" else []
        else:
            modules += [nn.Flatten(), nn.Linear(math.prod(shape), layer.features), *activation]
            modules += [nn.Dropout(layer.dropout)] if layer.dropout else []
    return nn.Sequential(*modules).to(DEVICE, memory_format=torch.channels_last)


def resident(recipe: Recipe, images: np.ndarray, labels: np.ndarray) -> tuple[torch.Tensor, ...]:
    pixels = torch.tensor(images, device=DEVICE).permute(0, 3, 1, 2) / 255
    scaled = pixels if recipe.distortion else (pixels - recipe.mean) / recipe.std
    return scaled, torch.tensor(labels, device=DEVICE).long()


class Twin:
    def __init__(
        self,
        recipe: Recipe,
        images: np.ndarray,
        labels: np.ndarray,
        compiled: bool,
        model: nn.Module | None = None,
    ) -> None:
        self.recipe, self.model = recipe, model or network(recipe.network)
        self.images, self.labels = resident(recipe, images, labels)
        kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam, "sgd": torch.optim.SGD}
        extra = (
            {"momentum": recipe.momentum}
            if recipe.optimizer == "sgd"
            else {"capturable": DEVICE == "cuda"}
        )
        self.optimizer = kind[recipe.optimizer](
            self.model.parameters(),
            recipe.learning_rate,
            weight_decay=recipe.weight_decay,
            fused=True,
            **extra,
        )
        self.loss = torch.compile(self._loss, dynamic=False) if compiled else self._loss
        self.batch = torch.arange(recipe.batch_size, device=DEVICE)
        self.step = self._captured() if DEVICE == "cuda" else self._step

    def epoch(self) -> None:
        size = self.recipe.batch_size
        order = torch.randperm(len(self.labels), device=DEVICE)
        for batch in order[: len(order) // size * size].view(-1, size):
            self.batch.copy_(batch)
            self.step()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    def _loss(self, batch: torch.Tensor) -> torch.Tensor:
        images, labels = self.images[batch], self.labels[batch]
        if limits := self.recipe.distortion:
            images = (_distort(limits, images) - self.recipe.mean) / self.recipe.std
        logits = self.model(images.contiguous(memory_format=torch.channels_last))
        if self.recipe.loss == "mse":
            return functional.mse_loss(logits, functional.one_hot(labels, 10).float())
        return functional.cross_entropy(logits, labels, label_smoothing=self.recipe.label_smoothing)

    def _step(self) -> None:
        self.optimizer.zero_grad()
        self.loss(self.batch).backward()
        self.optimizer.step()

    def _captured(self) -> object:
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                self._step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self._step()
        return graph.replay


@torch.inference_mode()
def evaluate(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    model.eval()
    logits = torch.cat([model(batch) for batch in images.split(500 if DEVICE == "cpu" else 10_000)])
    model.train()
    accuracy = (logits.argmax(1) == labels).float().mean()
    return functional.cross_entropy(logits, labels).item(), accuracy.item()


def _distort(limits: Distortion, images: torch.Tensor) -> torch.Tensor:
    count, _, height, width = images.shape
    angle, shear, tall, wide, down, right, power = torch.rand(7, count, device=DEVICE) * 2 - 1
    cos, sin = (turn(angle * math.radians(limits.degrees)) for turn in (torch.cos, torch.sin))
    tall, wide, pixel = 1 + limits.scale * tall, 1 + limits.scale * wide, 2 / width
    rows = (wide * cos, tall * sin + limits.shear * shear, pixel * limits.shift * right)
    rows += (-wide * sin, tall * cos, pixel * limits.shift * down)
    grid = functional.affine_grid(torch.stack(rows, 1).view(-1, 2, 3), list(images.shape), False)
    knots = torch.randn(count, 2, 5, 5, device=DEVICE) * limits.warp * pixel
    grid = grid + functional.interpolate(knots, (height, width), mode="bicubic").permute(0, 2, 3, 1)
    sampled = functional.grid_sample(images, grid, align_corners=False)
    return sampled ** (limits.power**power).view(-1, 1, 1, 1)


def _mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    folder = Path(lenet_jax.__file__).parent / "data" / "mnist"
    images, labels = (gzip.decompress(f.read_bytes()) for f in sorted(folder.glob(f"{part}-*")))
    return np.frombuffer(images, "u1", -1, 16).reshape(-1, 28, 28, 1), np.frombuffer(
        labels, "u1", -1, 8
    )


def main(folder: Path) -> None:
    recipe = RECIPES["lenet"]
    # Compiling takes longer than it saves in one run.
    twin, test = Twin(recipe, *_mnist("train"), compiled=False), resident(recipe, *_mnist("t10k"))
    print("untrained", evaluate(twin.model, *test))
    for epoch in range(1, recipe.epochs + 1):
        twin.epoch()
        if epoch % 2 or epoch == recipe.epochs:
            print(
                epoch, evaluate(twin.model, twin.images, twin.labels), evaluate(twin.model, *test)
            )
        if epoch % 5 == 0:
            torch.save(
                (twin.model.state_dict(), twin.optimizer.state_dict()), folder / f"{epoch}.pt"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
