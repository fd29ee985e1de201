"""The cases of each family: a fixed list, and a rule that draws others from a seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from random import Random

from .models import DYNAMIC, HELD_OUT, MODELS, STATIC, STREAMS, TRANSFORMERS, VOLUMES
from .networks import DELEGATED, NETWORKS
from .operators import (
    Conv,
    DepthToSpace,
    Elementwise,
    Exported,
    FullyConnected,
    MatMul,
    Move,
    Operator,
    Pack,
    Pair,
    Pool,
    Reduce,
    Shape,
    Transpose,
    direct_flops,
    tensor_bytes,
)

# Seeded cases take turns in these bands of cost, so that every seed has tiny and large ones. A
# cost of 1 is 4 GFLOP or 48 MB of tensors, whichever comes first.
COST_BANDS = [(0.0005, 0.005), (0.005, 0.03), (0.03, 0.1), (0.03, 0.1), (0.1, 0.3), (0.3, 1.0)]


@dataclass(frozen=True)
class Family:
    listed: Sequence[Operator]
    draw: Callable[[Random], Operator] | None = None
    by_default: bool = True
    times_reduced: bool = False  # Whether precisions below f32 are timed too.

    def seeded(self, rng: Random) -> list[Operator]:
        cases: list[Operator] = []
        for low, high in COST_BANDS:
            while self.draw:
                op = self.draw(rng)
                cost = max(direct_flops(op) / 4e9, tensor_bytes(op) / 48e6)
                # A smaller one is over in a few microseconds, most of them spent in Python.
                too_small = isinstance(op, Move | Elementwise) and tensor_bytes(op) < 2**17
                if low <= cost <= high and not too_small:
                    cases.append(op)
                    break
        return cases


def conv(size: int, inputs: int, outputs: int, kernel: int, stride: int = 1) -> Conv:
    return Conv((1, size, size, inputs), (kernel, kernel), stride, outputs=outputs)


def grouped(size: int, channels: int, groups: int, stride: int = 1) -> Conv:
    return Conv((1, size, size, channels), (3, 3), stride, outputs=channels, groups=groups)


def depthwise(
    size: int, channels: int, kernel: int, stride: int = 1, dilation: int = 1, multiplier: int = 1
) -> Conv:
    shape, outputs = (1, size, size, channels), channels * multiplier
    return Conv(shape, (kernel, kernel), stride, dilation, outputs=outputs, groups=channels)


def in_types(name: str, family: Family, types: str) -> dict[str, Family]:
    dtypes = {"f32": "float32", "f16": "float16", "s8": "int8", "u8": "uint8"}

    draw = family.draw
    assert draw

    def typed(dtype: str) -> Family:
        listed = [replace(op, dtype=dtype) for op in family.listed]
        return Family(listed, lambda rng: replace(draw(rng), dtype=dtype))

    return {f"{name}-{short}": typed(dtypes[short]) for short in types.split()}


def log_uniform(rng: Random, low: int, high: int) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def draw_channels(rng: Random, high: int = 512) -> int:
    """Half are multiples of 16, as in most networks; the rest fall anywhere."""
    channels = log_uniform(rng, 8, high)
    return rng.choice([channels, math.ceil(channels / 16) * 16])


def draw_image(rng: Random, channels: int) -> Shape:
    height = log_uniform(rng, 7, 300)
    width = max(7, round(height * rng.uniform(0.6, 1.6)))
    return rng.choice([1, 1, rng.randint(2, 8)]), height, width, channels


def draw_conv(rng: Random, kernel: Pair, stride: int = 1, dilation: int = 1) -> Conv:
    inputs = draw_channels(rng)
    outputs = rng.choice([inputs, draw_channels(rng)])
    same = dilation > 1 or rng.random() < 0.8
    return Conv(draw_image(rng, inputs), kernel, stride, dilation, same, outputs=outputs)


def draw_strided(rng: Random) -> Conv:
    stem = Conv(draw_image(rng, 3), (7, 7), 2, outputs=draw_channels(rng, 96))
    return stem if rng.random() < 0.3 else draw_conv(rng, (3, 3), stride=2)


def draw_depthwise(rng: Random) -> Conv:
    channels, kernel = draw_channels(rng, 1024), rng.choice([(3, 3), (3, 3), (5, 5)])
    stride, dilation = rng.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
    shape, outputs = draw_image(rng, channels), channels * rng.choice([1, 1, 1, 1, 2, 3])
    return Conv(shape, kernel, stride, dilation, outputs=outputs, groups=channels)


def draw_grouped(rng: Random) -> Conv:
    groups = rng.choice([2, 3, 4, 8, 32])
    channels, kernel = groups * log_uniform(rng, 4, 64), rng.choice([(3, 3), (3, 3), (1, 1)])
    return Conv(draw_image(rng, channels), kernel, outputs=channels, groups=groups)


def draw_other(rng: Random) -> Conv:
    few, many = rng.randint(1, 4), draw_channels(rng, 128)
    signal = (rng.randint(1, 8), 1, log_uniform(rng, 50, 8000), many)
    return rng.choice(
        [
            draw_conv(rng, rng.choice([(1, 7), (7, 1)])),
            draw_conv(rng, (3, 3), dilation=rng.randint(2, 4)),
            Conv(draw_image(rng, few), (3, 3), outputs=many),
            Conv(draw_image(rng, many), (3, 3), outputs=few),
            Conv(signal, (1, rng.choice([3, 5, 9])), outputs=draw_channels(rng)),
        ]
    )


def draw_gemm(rng: Random) -> FullyConnected:
    shape = log_uniform(rng, 1, 2048), draw_channels(rng, 4096)
    return FullyConnected(shape, draw_channels(rng, 4096))


def draw_large_gemm(rng: Random) -> FullyConnected:
    depth, outputs = (
        rng.choice([n, n // 64 * 64]) for n in [log_uniform(rng, 128, 4096) for _ in range(2)]
    )
    return FullyConnected((log_uniform(rng, 64, 4096), depth), outputs)


def draw_small_gemm(rng: Random) -> FullyConnected:
    """One side is short, and none is round."""
    sizes = [log_uniform(rng, 1, 40), log_uniform(rng, 9, 3000), log_uniform(rng, 9, 3000)]
    rows, depth, outputs = rng.sample(sizes, 3)
    return FullyConnected((rows, depth), outputs)


def draw_matmul(rng: Random) -> MatMul:
    batch = rng.choice([1, log_uniform(rng, 2, 48)])
    shape = batch, log_uniform(rng, 1, 1024), draw_channels(rng, 2048)
    return MatMul(shape, draw_channels(rng, 2048), rng.random() < 0.5)


def draw_network_conv(rng: Random) -> Conv:
    side = rng.choice([0, 1, 3])
    return draw_conv(rng, (side, side)) if side else draw_strided(rng)


def draw_pool(rng: Random) -> Pool:
    kernel, stride = rng.choice([(2, 2), (3, 2), (3, 1), (5, 1), (7, 3), (9, 1)])
    shape = draw_image(rng, log_uniform(rng, 3, 512))
    return Pool(shape, (kernel, kernel), stride, average=rng.random() < 0.5)


def draw_shape(rng: Random) -> Shape:
    rank = rng.randint(2, 4)
    return tuple(log_uniform(rng, 2, 16384 // 4 ** (rank - 1)) for _ in range(rank))


def draw_reduce(rng: Random) -> Reduce:
    shape = draw_shape(rng)
    axes = sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape) - 1)))
    return Reduce(shape, tuple(axes), rng.choice(["mean", "mean", "max", "min"]))


def draw_transpose(rng: Random) -> Transpose:
    shape = draw_shape(rng)
    perm = rng.sample(range(len(shape)), len(shape))
    return draw_transpose(rng) if perm == sorted(perm) else Transpose(shape, tuple(perm))


def depth_to_space(size: Pair, channels: int, block: int, order: str, layout: str) -> DepthToSpace:
    depth = channels * block**2
    shape = (1, *size, depth) if layout == "nhwc" else (1, depth, *size)
    return DepthToSpace(shape, block, order, layout)


def draw_depth_to_space(rng: Random) -> DepthToSpace:
    size = log_uniform(rng, 16, 500), log_uniform(rng, 32, 700)
    channels, block = rng.choice([1, 3, log_uniform(rng, 2, 128)]), rng.randint(2, 4)
    order, layout = rng.choice(["dcr", "crd"]), rng.choice(["nhwc", "nchw"])
    return depth_to_space(size, channels, block, order, layout)


def draw_pack(rng: Random) -> Pack:
    shape = log_uniform(rng, 64, 4096), log_uniform(rng, 64, 4096)
    n0, k0, h0 = rng.choice([4, 8, 16]), rng.choice([1, 1, 2, 4, 8]), rng.choice([1, 2, 4])
    return Pack(shape, n0, k0, h0, rng.random() < 0.5)


FUNCTIONS = [
    *product(
        ["add", "subtract", "multiply", "divide", "min", "max"], ["tensor", "channel", "scalar"]
    ),
    *product(["power"], ["tensor", "scalar"]),
    ("prelu", "channel"),
    *product(
        ["clamp", "relu", "leaky_relu", "sigmoid", "silu", "hard_sigmoid", "hard_swish"], [""]
    ),
    *product(["gelu", "gelu_tanh", "erf", "tanh", "exp", "log", "sin", "cos", "sqrt"], [""]),
    *product(["abs", "negate", "cast"], [""]),
]


def draw_elementwise(rng: Random) -> Elementwise:
    return Elementwise(draw_image(rng, log_uniform(rng, 3, 512)), *rng.choice(FUNCTIONS))


# Three f32 tensors of the first shape fit in 1 MiB of L2, and one of the second is six times that.
ELEMENTWISE = Family(
    [
        Elementwise(shape, function, operand)
        for shape in [(1, 28, 28, 80), (1, 112, 112, 128)]
        for function, operand in FUNCTIONS
    ],
    draw_elementwise,
)
POOLS = [(112, 64, 3, 2), (56, 128, 2, 2), (28, 192, 3, 1), (20, 256, 5, 1), (20, 256, 13, 1)]
POOL = Family(
    [
        Pool((1, size, size, channels), (kernel, kernel), stride, average=average)
        for size, channels, kernel, stride in [*POOLS, (224, 3, 2, 2)]
        for average in (False, True)
    ],
    draw_pool,
)
REDUCE = Family(
    [
        Reduce((1, 7, 7, 2048), (1, 2)),
        Reduce((1, 56, 56, 64), (1, 2)),
        Reduce((1, 224, 224, 3), (1, 2)),
        Reduce((1, 224, 224, 3), (3,)),
        Reduce((128, 768), (1,)),
        Reduce((4096, 17), (1,)),
        Reduce((4096, 17), (0,)),
        Reduce((32, 16, 8, 24), (1, 3)),
        Reduce((8, 64, 7, 7), (2, 3)),
        Reduce((16, 1024, 1024), (0, 1, 2)),
    ],
    draw_reduce,
)
UPSCALES = [((135, 240), 3, 4), ((270, 480), 3, 2), ((180, 320), 1, 3), ((64, 64), 64, 2)]
DEPTH_TO_SPACE = Family(
    [
        depth_to_space(*case, "dcr", layout)
        for case in [*UPSCALES, ((32, 32), 16, 2)]
        for layout in ("nhwc", "nchw")
    ],
    draw_depth_to_space,
)
TRANSPOSE = Family(
    [
        Transpose((1, 3, 224, 224), (0, 2, 3, 1)),
        Transpose((1, 224, 224, 3), (0, 3, 1, 2)),
        Transpose((1, 64, 56, 56), (0, 2, 3, 1)),
        Transpose((1, 14, 14, 512), (0, 3, 1, 2)),
        Transpose((1024, 1024), (1, 0)),
        Transpose((4, 128, 12, 64), (0, 2, 1, 3)),
    ],
    draw_transpose,
)
PACK = Family(
    [
        Pack(shape, 16, k0, 4, source_transposed)
        for shape, k0 in [((768, 768), 1), ((512, 2048), 1), ((768, 768), 4)]
        for source_transposed in (False, True)
    ],
    draw_pack,
)


RESNET_STAGES = [(56, 64), (28, 128), (14, 256), (7, 512)]
VGG_STAGES = [(224, 64), (112, 128), (56, 256), (28, 512), (14, 512)]

DEPTHWISE = Family(
    [
        depthwise(112, 32, 3),
        depthwise(14, 576, 3),
        depthwise(112, 96, 3, stride=2),
        depthwise(28, 240, 5),
        depthwise(56, 144, 5, stride=2),
        depthwise(33, 384, 3, dilation=2),
        depthwise(56, 32, 3, multiplier=2),
    ],
    draw_depthwise,
)
GEMM = Family(
    [
        FullyConnected((128, 768), 768),
        FullyConnected((512, 512), 512),
        FullyConnected((1, 2048), 1000),
    ],
    draw_gemm,
)
# The layers of ResNet-50, MiniLM, BERT and ViT, as rows, depth and columns.
LARGE_PRODUCTS = [
    (784, 128, 512),
    (784, 512, 128),
    (196, 256, 1024),
    (196, 1024, 256),
    (128, 384, 1536),
    (128, 1536, 384),
    (128, 768, 768),
    (197, 768, 3072),
    (197, 3072, 768),
]
SMALL_PRODUCTS = [
    (32, 32, 32),
    (7, 300, 77),
    (4, 768, 768),
    (1000, 27, 10),
    (3136, 16, 16),
    (65, 129, 33),
    (300, 500, 2),
]
NETWORK_CONV = Family(
    [
        *(conv(size, c, c, 3) for size, c in RESNET_STAGES),
        conv(224, 3, 32, 3, 2),
        conv(56, 64, 128, 3, 2),
        conv(56, 24, 144, 1),
        conv(14, 1024, 256, 1),
    ],
    draw_network_conv,
)

FAMILIES = {
    "conv3x3": Family(
        [conv(size, c, c, 3) for size, c in [*RESNET_STAGES, *VGG_STAGES, (128, 32), (160, 16)]],
        lambda rng: draw_conv(rng, (3, 3)),
        times_reduced=True,
    ),
    "conv5x5": Family(
        [conv(27, 96, 256, 5), conv(35, 48, 64, 5), conv(28, 32, 96, 5), conv(128, 64, 32, 5)],
        lambda rng: draw_conv(rng, (5, 5)),
    ),
    "conv-strided": Family(
        [conv(224, 3, 64, 7, 2), *(conv(size, c, 2 * c, 3, 2) for size, c in RESNET_STAGES[:3])],
        draw_strided,
    ),
    "conv1x1": Family(
        [conv(56, 64, 256, 1), conv(14, 1024, 256, 1), conv(7, 512, 2048, 1)],
        lambda rng: draw_conv(rng, (1, 1)),
    ),
    "conv-depthwise": DEPTHWISE,
    "conv-grouped": Family(
        [grouped(56, 128, 32), grouped(14, 512, 32), grouped(56, 256, 32, 2), grouped(13, 384, 2)],
        draw_grouped,
    ),
    "conv-other": Family(
        [
            Conv((1, 17, 17, 192), (1, 7), outputs=192),
            Conv((1, 17, 17, 192), (7, 1), outputs=192),
            Conv((1, 33, 33, 256), (3, 3), dilation=2, outputs=256),
            conv(224, 3, 64, 3),
            conv(224, 64, 3, 3),
            Conv((1, 1, 1000, 256), (1, 3), outputs=256),
        ],
        draw_other,
    ),
    "gemm": GEMM,
    "gemm-large": Family(
        [FullyConnected((m, k), n) for m, k, n in LARGE_PRODUCTS],
        draw_large_gemm,
        times_reduced=True,
    ),
    "gemm-small": Family(
        [FullyConnected((m, k), n) for m, k, n in SMALL_PRODUCTS], draw_small_gemm
    ),
    "matmul": Family(
        [
            MatMul((1, 512, 512), 512),
            MatMul((12, 128, 64), 128, transposed=True),
            MatMul((12, 128, 128), 64),
            MatMul((12, 1, 64), 1024, transposed=True),
            MatMul((12, 1, 1024), 64),
            MatMul((1, 4, 1024), 1024),
        ],
        draw_matmul,
    ),
    "gemm-f16-weights": Family(
        [
            FullyConnected(shape, outputs, half_weights=True)
            for shape, outputs in [((1, 4096), 4096), ((1, 2048), 11008), ((128, 768), 768)]
        ],
        lambda rng: replace(draw_gemm(rng), half_weights=True),
    ),
    **in_types("conv", NETWORK_CONV, "f16 s8"),
    **in_types("conv-depthwise", DEPTHWISE, "f16 s8"),
    **in_types("gemm", GEMM, "s8"),
    **in_types("elementwise", ELEMENTWISE, "f32 f16"),
    **in_types("reduce", REDUCE, "f32 f16 s8 u8"),
    **in_types("pool", POOL, "f32 f16 s8 u8"),
    **in_types("depth-to-space", DEPTH_TO_SPACE, "f32 f16 u8"),
    **in_types("transpose", TRANSPOSE, "f32 f16 u8"),
    **in_types("pack", PACK, "f32 f16 u8"),
    "networks": Family(NETWORKS),
    "litert": Family(DELEGATED),
    "models": Family([Exported((), model.name) for model in MODELS], times_reduced=True),
    "transformers": Family(
        [Exported((), model.name) for model in TRANSFORMERS], times_reduced=True
    ),
    "dynamic": Family([Exported((), model.name) for model in DYNAMIC]),
    "quantized": Family([Exported((), model.name) for model in STATIC]),
    "volumes": Family([Exported((), model.name) for model in VOLUMES]),
    "streams": Family([Exported((), model.name) for model in STREAMS]),
    "held-out": Family([Exported((), model.name) for model in HELD_OUT], by_default=False),
}
