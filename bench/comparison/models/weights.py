"""Seeded weights and inputs under which a model's activations behave as if it were trained."""

import torch
from torch import Tensor, nn
from torch.nn import functional

FILTERS = nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d, nn.Linear


def images(batch: int, channels: int, shape: tuple[int, ...]) -> Tensor:
    """Noise at several scales, because all white noise looks alike once it is pooled."""
    shapes = *((side,) * len(shape) for side in (1, 4, 16)), shape
    octaves = [torch.randn(batch, channels, *each) for each in shapes]
    mode = "trilinear" if len(shape) == 3 else "bilinear"
    resized = [functional.interpolate(octave, shape, mode=mode) for octave in octaves]
    return 0.6 * torch.stack(resized).sum(0)


def draw(name: str, parameter: Tensor) -> None:
    if name.endswith("bias"):
        parameter.normal_(0.1, 0.2)
    elif parameter.min() != parameter.max():
        parameter.normal_(0, parameter[0].numel() ** -0.5)
    elif parameter.abs().max() < 1e-3:  # These scales start a residual branch switched off.
        parameter.uniform_(0.1, 0.4)
    else:
        parameter.mul_(torch.empty_like(parameter).uniform_(0.6, 1.4))


def calibrate_norm(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    variance, mean = torch.var_mean(inputs[0], (0, *range(2, inputs[0].ndim)))
    # Exact statistics would blow up idle channels, and let each layer magnify rounding errors.
    norm.running_var = variance + 0.1 * (variance + mean**2).mean()
    norm.running_mean = mean


def calibrate_filter(layer: nn.Conv2d, _: tuple[Tensor], output: Tensor) -> Tensor:
    scale = output.square().mean().rsqrt()
    for parameter in layer.parameters(recurse=False):
        parameter.mul_(scale)
    return output * scale


def seed(model: nn.Module, batch: Tensor) -> None:
    """Draws every parameter, then fits each layer's scale to what reaches it from the batch."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            draw(name, parameter)
        hooks = []
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
                hooks.append(layer.register_forward_pre_hook(calibrate_norm))
            elif isinstance(layer, FILTERS):
                hooks.append(layer.register_forward_hook(calibrate_filter))
        model(batch)
    for hook in hooks:
        hook.remove()
