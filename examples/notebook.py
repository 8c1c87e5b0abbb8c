"""From arrays to predictions, cell by cell. Editors such as VS Code run `# %%` as a notebook."""

# %% Any images and labels will do. These are MNIST's, with labels in words.
import flax.linen as nn
import jax
import numpy as np
import optax

import lenet_jax
from lenet_jax.data.sources import load_splits

mnist = load_splits(lenet_jax.Recipe())
assert mnist.test
words = np.array(["even", "odd"])
x, y = mnist.train.images[:20_000, ..., 0], words[mnist.train.labels[:20_000] % 2]
test_x, test_y = mnist.test.images[..., 0], words[mnist.test.labels % 2]

# %% Train LeNet on them.
run = lenet_jax.train(data=(x, y), test_data=(test_x, test_y), epochs=3)
print(run)
print(run.history[-1])
print(run.predict(test_x[:5]), test_y[:5])
print(f"{run.evaluate(test_x, test_y).accuracy:.2%}")


# %% Or train a module of your own, with any optimiser.
class Strided(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for channels in (16, 32):
            x = nn.Conv(channels, (3, 3), strides=2)(x)
            x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))
        x = nn.Dropout(0.2, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.num_classes)(x)


mine = lenet_jax.train(
    data=(x, y), test_data=(test_x, test_y), model=Strided, optimizer=optax.lion(1e-3), epochs=3
)

# %% A run holds no code, so name the module again to load it.
print(lenet_jax.load_run("ckpt", model=Strided).predict(test_x[0]))
