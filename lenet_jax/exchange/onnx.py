"""A trained network as ONNX, built from the same description as the Flax module."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lenet_jax import __version__
from lenet_jax.architecture import ACTIVATIONS, Conv, Dense
from lenet_jax.layers.blocks import NORM_EPSILON
from lenet_jax.pictures.levels import UNIT
from lenet_jax.runs.trained import Trained

_OPSET, _IR_VERSION = 17, 8


class _Chain:
    """A graph in which each node takes the output of the one before."""

    def __init__(self, first: str) -> None:
        self.last = first
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> None:
        """An operand is an array, or the name of an earlier output."""
        output, names = output or f"{operator}{len(self.nodes)}", []
        for i, operand in enumerate(operands):
            names.append(operand if isinstance(operand, str) else f"{output}_{i}")
            if not isinstance(operand, str):
                self.weights.append(numpy_helper.from_array(np.array(operand, "f4"), names[-1]))
        self.nodes.append(helper.make_node(operator, [self.last, *names], [output], **attributes))
        self.last = output


def to_onnx(trained: Trained) -> onnx.ModelProto:
    """A model from `images`, of shape (batch, height, width, channels), to `logits`.

    The images are floats in [0, 1], or in the range that the run recorded.
    """
    recipe, chain = trained.recipe, _Chain("images")
    black, white = trained.description.preparation.levels or UNIT
    chain.add("Sub", black)
    chain.add("Div", white - black)
    chain.add("Clip", 0, 1)
    chain.add("Sub", recipe.mean)
    chain.add("Div", recipe.std)
    chain.add("Transpose", perm=[0, 3, 1, 2])
    for name, layer in recipe.network.layers(len(trained.classes)).items():
        params = trained.variables["params"][name]
        if isinstance(layer, Conv):
            _convolution(chain, layer, params, trained.variables.get("batch_stats", {}).get(name))
        else:
            if name == "dense1":  # the weights expect pixels flattened in NHWC order
                chain.add("Transpose", perm=[0, 2, 3, 1])
                chain.add("Flatten")
            chain.add("Gemm", params["kernel"], params["bias"])
            _activation(chain, layer)
    chain.add("Identity", output="logits")
    ends = (("images", recipe.network.input_shape), ("logits", (len(trained.classes),)))
    images, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
        for name, shape in ends
    )
    model = helper.make_model(
        helper.make_graph(chain.nodes, recipe.name, [images], [logits], chain.weights),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="lenet-jax",
        producer_version=__version__,
    )
    about = {
        "classes": json.dumps(trained.classes),
        "preparation": trained.description.preparation.kind,
        "range": json.dumps([black, white]),
    }
    helper.set_model_props(model, about)
    onnx.checker.check_model(model, full_check=True)
    return model


def _convolution(chain: _Chain, layer: Conv, params: Any, stats: Any) -> None:
    kernel = np.transpose(params["kernel"], (3, 2, 0, 1))
    chain.add("Conv", kernel, params["bias"], pads=[layer.pad] * 4)
    if layer.batch_norm:
        arrays = (
            params["norm"]["scale"],
            params["norm"]["bias"],
            *map(stats["norm"].get, ("mean", "var")),
        )
        chain.add("BatchNormalization", *arrays, epsilon=NORM_EPSILON)
    _activation(chain, layer)
    if layer.pooling:
        operator = "MaxPool" if layer.pooling == "max" else "AveragePool"
        chain.add(operator, kernel_shape=[2, 2], strides=[2, 2])


def _activation(chain: _Chain, layer: Conv | Dense) -> None:
    x = chain.last
    for operator, *operands in map(
        str.split, ACTIVATIONS[str(layer.activation or "identity")].onnx.split(";")
    ):
        chain.add(operator, *(x if operand == "x" else float(operand) for operand in operands))
