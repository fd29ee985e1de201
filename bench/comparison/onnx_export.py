"""Turns the nodes that `tw-profile NETWORK --nodes` prints into ONNX, as PyTorch would export it."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .operators import Array, Shape

Node = dict[str, Any]


class RandomWeights:
    """Draws weights that keep the size of the values from layer to layer."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    def __call__(self, *shape: int) -> Array:
        spread = math.sqrt(18 / math.prod(shape[1:])) if len(shape) > 1 else 0.2
        return (self.rng.random(shape, np.float32) - np.float32(0.5)) * np.float32(spread)


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = RandomWeights()

    def add(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        names = []
        for value in inputs:
            names.append(value if isinstance(value, str) else f"constant{len(self.constants)}")
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, names[-1]))
        output = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], output, **attributes))
        return output

    def translate(self, node: Node, inputs: list[str]) -> str:
        channels = node["input"][-1]
        names = {"kernel": "kernel_shape", "stride": "strides", "padding": "pads"}
        window = {theirs: node[ours] for ours, theirs in names.items() if ours in node}
        match node:
            case {"kind": "up-conv", "outputs": outputs, "block": block}:
                weights = self.random(channels, outputs, block, block), self.random(outputs)
                return self.add("ConvTranspose", *inputs, *weights, strides=[block, block])
            case {"kind": "conv", "outputs": outputs, "groups": groups, "kernel": kernel}:
                weights = self.random(outputs, channels // groups, *kernel), self.random(outputs)
                return self.add("Conv", *inputs, *weights, group=groups, **window)
            case {"kind": "fully-connected", "outputs": outputs}:
                weights = self.random(outputs, channels), self.random(outputs)
                return self.add("Gemm", *inputs, *weights, transB=1)
            case {"kind": "max-pool"}:
                return self.add("MaxPool", *inputs, **window)
            case {"kind": "mean"}:
                return self.add("Flatten", self.add("GlobalAveragePool", *inputs))
            case {"kind": "flatten"}:
                return self.add("Flatten", *inputs)
            case {"kind": "concat"}:
                return self.add("Concat", *inputs, axis=1)
            case {"kind": "depth-to-space", "block": block, "order": order}:
                return self.add("DepthToSpace", *inputs, blocksize=block, mode=order.upper())
            case {"function": "add" | "relu" as function}:
                return self.add(function.title(), *inputs)
            case {"function": "clamp", "alpha": low, "beta": high}:
                return self.add("Clip", *inputs, np.array(low, "f4"), np.array(high, "f4"))
        raise ValueError(f"{node['name']} has no ONNX form")


def with_up_convolutions(nodes: list[Node]) -> list[Node]:
    """A 1x1 convolution and a depth-to-space in DCR order stand for one transposed convolution."""
    joined: list[Node] = []
    for node in nodes:
        if node.get("order") == "dcr" and joined[-1].get("kernel") == [1, 1]:
            outputs = joined[-1]["outputs"] // node["block"] ** 2
            kept = {"name": node["name"], "block": node["block"]}
            joined[-1] = joined[-1] | kept | {"kind": "up-conv", "outputs": outputs}
        else:
            joined.append(node)
    return joined


def input_shape(nodes: list[Node]) -> Shape:
    batch, height, width, channels = nodes[0]["input"]
    return batch, channels, height, width


def export(nodes: list[Node]) -> onnx.ModelProto:
    writer, values = Writer(), {"input": "x"}
    for node in with_up_convolutions(nodes):
        values[node["name"]] = writer.translate(node, [values[name] for name in node["sources"]])
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", input_shape(nodes)), (values[nodes[-1]["name"]], None))
    )
    graph = helper.make_graph(writer.nodes, "network", inputs, outputs, writer.constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
