"""Models that neither torchvision nor timm has, written to the shapes of the published ones."""

# PyTorch is not installed where the types are checked.
# mypy: allow-subclassing-any

from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn
from torch.nn import functional


def conv(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


class Residual(nn.Module):
    def __init__(
        self, *body: nn.Module, shortcut: nn.Module | None = None, scale: float = 1
    ) -> None:
        super().__init__()
        self.body, self.shortcut, self.scale = (
            nn.Sequential(*body),
            shortcut or nn.Identity(),
            scale,
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        return (y if self.scale == 1 else y * self.scale) + self.shortcut(x)


def conv_silu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    layer = conv(inputs, outputs, kernel, stride, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, block = outputs // 2, Residual if residual else nn.Sequential
        self.first = conv_silu(inputs, outputs, 1)
        self.blocks = nn.ModuleList(
            block(conv_silu(half, half), conv_silu(half, half)) for _ in range(depth)
        )
        self.last = conv_silu((2 + depth) * half, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).split(self.last[0].out_channels // 2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Sppf(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = conv_silu(width, width // 2, 1), conv_silu(2 * width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class DetectionHead(nn.Module):
    """Gives a box and 80 class scores for each cell of a 640x640 image's three feature maps."""

    def __init__(self) -> None:
        super().__init__()
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(conv_silu(inputs, n), conv_silu(n, n), conv(n, n, 1))
                for inputs in (64, 128, 256)
            )
            for n in (64, 80)
        )
        sides = [torch.arange(side) + 0.5 for side in (80, 40, 20)]
        grids = [torch.cartesian_prod(side, side).flip(1) for side in sides]
        self.anchors = nn.Buffer(torch.cat(grids).T[None].contiguous())
        self.strides = nn.Buffer(
            torch.cat([torch.full([len(s) ** 2], 640 / len(s)) for s in sides])
        )
        self.bins = nn.Buffer(torch.arange(16.0).view(1, 16, 1, 1))

    def forward(self, *maps: Tensor) -> Tensor:
        levels = zip(maps, self.boxes, self.classes, strict=True)
        cells = [torch.cat([box(x), kind(x)], 1).flatten(2) for x, box, kind in levels]
        boxes, scores = torch.cat(cells, 2).split([64, 80], 1)
        shares = boxes.view(-1, 4, 16, 8400).transpose(1, 2).softmax(1)
        before, after = functional.conv2d(shares, self.bins).view(-1, 4, 8400).split(2, 1)
        low, high = self.anchors - before, self.anchors + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class Detector(nn.Module):
    """YOLOv8n's shape."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, depth: int) -> nn.Module:
            return nn.Sequential(conv_silu(width // 2, width, 3, 2), C2f(width, width, depth, True))

        self.to_fine = nn.Sequential(conv_silu(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.to_middle, self.to_coarse = stage(128, 2), nn.Sequential(stage(256, 1), Sppf(256))
        self.up = nn.Upsample(scale_factor=2)
        self.down = nn.ModuleList(conv_silu(width, width, 3, 2) for width in (64, 128))
        self.mix = nn.ModuleList([C2f(384, 128), C2f(192, 64), C2f(192, 128), C2f(384, 256)])
        self.head = DetectionHead()

    def forward(self, x: Tensor) -> Tensor:
        fine = self.to_fine(x)
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.mix[0](torch.cat([self.up(coarse), middle], 1))
        fine = self.mix[1](torch.cat([self.up(middle), fine], 1))
        middle = self.mix[2](torch.cat([self.down[0](fine), middle], 1))
        coarse = self.mix[3](torch.cat([self.down[1](middle), coarse], 1))
        return self.head(fine, middle, coarse)


def iresnet50() -> nn.Module:
    def normed(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        return nn.Sequential(conv(inputs, outputs, kernel, stride, False), nn.BatchNorm2d(outputs))

    def block(inputs: int, width: int, stride: int) -> nn.Module:
        body = normed(inputs, width), nn.PReLU(width), normed(width, width, 3, stride)
        shortcut = normed(inputs, width, 1, stride) if stride > 1 else None
        return Residual(nn.BatchNorm2d(inputs), *body, shortcut=shortcut)

    layers = [normed(3, 64), nn.PReLU(64)]
    for inputs, width, depth in (64, 64, 3), (64, 128, 4), (128, 256, 14), (256, 512, 3):
        layers += [block(inputs, width, 2), *(block(width, width, 1) for _ in range(depth - 1))]
    head = nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 7 * 7, 512), nn.BatchNorm1d(512)
    return nn.Sequential(*layers, *head)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def unit(inputs: int, width: int) -> nn.Module:
            norm = nn.InstanceNorm2d(width, affine=True)
            return nn.Sequential(conv(inputs, width), norm, nn.LeakyReLU())

        def block(inputs: int, width: int) -> nn.Module:
            return nn.Sequential(unit(inputs, width), unit(width, width))

        self.down = nn.ModuleList(block(*pair) for pair in pairwise((3, 32, 64, 128, 256)))
        self.up = nn.ModuleList(block(3 * width, width) for width in (128, 64, 32))
        self.head = conv(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for block in self.up:
            x = functional.interpolate(x, scale_factor=2, mode="bilinear")
            x = block(torch.cat([x, skips.pop()], 1))
        return self.head(x)


class UNet3d(nn.Module):
    """For medical volumes, with nnU-Net's norm and activation."""

    def __init__(self) -> None:
        super().__init__()

        def unit(inputs: int, width: int) -> nn.Module:
            norm = nn.InstanceNorm3d(width, affine=True)
            return nn.Sequential(nn.Conv3d(inputs, width, 3, padding=1), norm, nn.LeakyReLU())

        def block(inputs: int, width: int) -> nn.Module:
            return nn.Sequential(unit(inputs, width), unit(width, width))

        self.down = nn.ModuleList(block(*pair) for pair in pairwise((1, 16, 32, 64, 128)))
        self.grow = nn.ModuleList(nn.ConvTranspose3d(2 * w, w, 2, 2) for w in (64, 32, 16))
        self.up = nn.ModuleList(block(2 * width, width) for width in (64, 32, 16))
        self.head = nn.Conv3d(16, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool3d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(x), skips.pop()], 1))
        return self.head(x)


def style_transfer() -> nn.Module:
    """The network of Johnson, Alahi and Fei-Fei."""

    def reflected(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        padding = nn.ReflectionPad2d(kernel // 2)
        return nn.Sequential(padding, nn.Conv2d(inputs, outputs, kernel, stride))

    def norm(width: int) -> nn.Module:
        return nn.InstanceNorm2d(width, affine=True)

    layers: list[nn.Module] = []
    for inputs, width, kernel, stride in (3, 32, 9, 1), (32, 64, 3, 2), (64, 128, 3, 2):
        layers += [reflected(inputs, width, kernel, stride), norm(width), nn.ReLU()]
    layers += [
        Residual(reflected(128, 128), norm(128), nn.ReLU(), reflected(128, 128), norm(128))
        for _ in range(5)
    ]
    for width in 64, 32:
        layers += [nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1), norm(width), nn.ReLU()]
    return nn.Sequential(*layers, reflected(32, 3, 9))


def pose_resnet18() -> nn.Module:
    layers = list(torchvision.models.resnet18().children())[:-2]
    for inputs in 512, 256, 256:
        deconvolution = nn.ConvTranspose2d(inputs, 256, 4, 2, 1, bias=False)
        layers += [deconvolution, nn.BatchNorm2d(256), nn.ReLU()]
    return nn.Sequential(*layers, conv(256, 17, 1))


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.growth = nn.ModuleList(conv(64 + 32 * i, 32) for i in range(4))
        self.last = conv(192, 64)

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.growth:
            parts.append(functional.leaky_relu(layer(x), 0.2))
            x = torch.cat(parts, 1)
        return self.last(x)


def esrgan() -> nn.Module:
    blocks = [
        Residual(*(Residual(DenseBlock(), scale=0.2) for _ in range(3)), scale=0.2)
        for _ in range(6)
    ]
    layers = [conv(3, 64), Residual(*blocks, conv(64, 64))]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), conv(64, 64), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, conv(64, 64), nn.LeakyReLU(0.2), conv(64, 3))


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.last = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(2).transpose(1, 2)
        heads = [projection(tokens)[:, None] for projection in self.projections]
        mixed = functional.scaled_dot_product_attention(*heads).squeeze(1)
        return self.last(mixed).transpose(1, 2).reshape(x.shape)


def vae_decoder() -> nn.Module:
    """Stable Diffusion's."""

    def norm(width: int) -> nn.Module:
        return nn.GroupNorm(32, width, eps=1e-6)

    def unit(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(norm(inputs), nn.SiLU(), conv(inputs, outputs))

    def block(inputs: int, width: int) -> nn.Module:
        shortcut = conv(inputs, width, 1) if inputs != width else None
        return Residual(unit(inputs, width), unit(width, width), shortcut=shortcut)

    layers = [conv(4, 4, 1), conv(4, 512)]
    layers += [block(512, 512), Residual(norm(512), Attention(512)), block(512, 512)]
    for inputs, width in pairwise((512, 512, 512, 256, 128)):
        layers += [block(inputs, width), block(width, width), block(width, width)]
        if width > 128:
            layers += [nn.Upsample(scale_factor=2), conv(width, width)]
    return nn.Sequential(*layers, unit(128, 3))
