"""Whole networks as ONNX models, with seeded weights unless they are pretrained."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

from .operators import Array, Network


class Builder:
    """Writes nodes as PyTorch exports them for inference, with batch norm folded in."""

    def __init__(self, channels: int, size: int) -> None:
        self.input_shape = 1, channels, size, size
        self.channels = {"x": channels}
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def node(self, kind: str, *inputs: str | Array, channels: int = 0, **attributes: Any) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, names[-1]))
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        self.channels[output] = channels or self.channels[names[0]]
        return output

    def random(self, *shape: int) -> Array:
        """Keeps the size of the values from layer to layer."""
        spread = math.sqrt(18 / math.prod(shape[1:])) if len(shape) > 1 else 0.2
        return (self.rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(spread)

    def conv(self, x: str, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> str:
        weights = self.random(outputs, self.channels[x] // groups, kernel, kernel)
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.node(
            "Conv", x, weights, self.random(outputs), channels=outputs, group=groups, **window
        )

    def relu_conv(self, x: str, outputs: int, kernel: int, stride: int = 1) -> str:
        return self.node("Relu", self.conv(x, outputs, kernel, stride))

    def max_pool(self, x: str, kernel: int = 2) -> str:
        return self.node(
            "MaxPool", x, kernel_shape=[kernel] * 2, strides=[2, 2], pads=[(kernel - 1) // 2] * 4
        )

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.node("Gemm", x, self.random(outputs, inputs), self.random(outputs), transB=1)

    def classify(self, x: str) -> onnx.ModelProto:
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.model(self.linear(pooled, self.channels[x], 1000))

    def model(self, y: str) -> onnx.ModelProto:
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("x", self.input_shape), (y, None))
        )
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


def resnet(blocks: list[int], bottleneck: bool) -> onnx.ModelProto:
    net = Builder(3, 224)
    x = net.max_pool(net.relu_conv("x", 64, 7, 2), 3)
    for stage, block in (
        (stage, block) for stage, count in enumerate(blocks) for block in range(count)
    ):
        width, stride = 64 << stage, 2 if stage and not block else 1
        if bottleneck:
            y = net.conv(net.relu_conv(net.relu_conv(x, width, 1), width, 3, stride), 4 * width, 1)
        else:
            y = net.conv(net.relu_conv(x, width, 3, stride), width, 3)
        if net.channels[x] != net.channels[y]:
            x = net.conv(x, net.channels[y], 1, stride)
        x = net.node("Relu", net.node("Add", y, x))
    return net.classify(x)


def vgg16() -> onnx.ModelProto:
    net, x = Builder(3, 224), "x"
    for width, count in (64, 2), (128, 2), (256, 3), (512, 3), (512, 3):
        for _ in range(count):
            x = net.relu_conv(x, width, 3)
        x = net.max_pool(x)
    x = net.node("Flatten", x)
    for inputs in 25088, 4096:
        x = net.node("Relu", net.linear(x, inputs, 4096))
    return net.model(net.linear(x, 4096, 1000))


def unet() -> onnx.ModelProto:
    net, x, skips = Builder(3, 256), "x", []

    def pair(x: str, width: int) -> str:
        return net.relu_conv(net.relu_conv(x, width, 3), width, 3)

    for width in 32, 64, 128, 256:
        skips.append(pair(x, width))
        x = net.max_pool(skips[-1])
    x = pair(x, 512)
    for skip in reversed(skips):
        width = net.channels[skip]
        up = net.node(
            "ConvTranspose",
            x,
            net.random(2 * width, width, 2, 2),
            net.random(width),
            strides=[2, 2],
        )
        x = pair(net.node("Concat", skip, up, axis=1, channels=2 * width), width)
    return net.model(net.conv(x, 2, 1))


def espcn() -> onnx.ModelProto:
    net = Builder(1, 224)
    x = net.relu_conv(net.relu_conv(net.relu_conv("x", 64, 5), 64, 3), 32, 3)
    return net.model(net.node("DepthToSpace", net.conv(x, 9, 3), blocksize=3, mode="CRD"))


def mobilenet_v2() -> onnx.ModelProto:
    net = Builder(3, 224)

    def relu6(x: str) -> str:
        return net.node("Clip", x, np.array(0, np.float32), np.array(6, np.float32))

    x = relu6(net.conv("x", 32, 3, 2))
    for width, count, stride in zip(
        [16, 24, 32, 64, 96, 160, 320], [1, 2, 3, 4, 3, 3, 1], [1, 2, 2, 2, 1, 2, 1], strict=True
    ):
        for block in range(count):
            y = x if width == 16 else relu6(net.conv(x, 6 * net.channels[x], 1))
            y = relu6(net.conv(y, net.channels[y], 3, 1 if block else stride, net.channels[y]))
            y = net.conv(y, width, 1)
            x = net.node("Add", x, y) if block else y
    return net.classify(relu6(net.conv(x, 1280, 1)))


def from_onnx_package(name: str) -> onnx.ModelProto:
    """The package's copies have one value for all weights, which is replaced by random ones."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, net = model.graph, Builder(0, 0)
    constants = {c.name: numpy_helper.to_array(c) for c in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        weights = net.random(*constants[node.input[0]])
        values = weights if weights.ndim > 1 else 0.5 + weights  # Variances must be positive.
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    used = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.input if tensor.name in constants]:
        graph.input.remove(tensor)
    for constant in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(constant)
    if graph.node[-1].op_type == "Softmax":  # It would hide differences, or magnify them.
        graph.node[-1].op_type = "Identity"
        graph.node[-1].ClearField("attribute")
    model.ir_version = 4
    return model


NETWORKS: dict[str, Callable[[], onnx.ModelProto]] = {
    "vgg16": vgg16,
    "unet": unet,
    "espcn": espcn,
    "resnet18": partial(resnet, [2, 2, 2, 2], bottleneck=False),
    "resnet50": partial(resnet, [3, 4, 6, 3], bottleneck=True),
    "mobilenetv2": mobilenet_v2,
    **{
        name: partial(from_onnx_package, name)
        for name in ("squeezenet", "densenet121", "inception_v1", "inception_v2", "shufflenet")
    },
    "minilm": lambda: onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
}
SHAPES = {
    "unet": (1, 3, 256, 256),
    "espcn": (1, 1, 224, 224),
    "minilm": (1, 128),
}  # If not a photo.


def write(network: Network) -> None:
    network.path.parent.mkdir(exist_ok=True)
    if not network.path.exists() or network.path.stat().st_mtime < Path(__file__).stat().st_mtime:
        onnx.save(NETWORKS[network.name](), network.path)
