"""Pretrained transformer encoders, with a batch of any size, and any length if they allow it."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from ..operators import Array
from . import Model, weights


class LastHiddenState(nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, x: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        masks = {} if attention_mask is None else {"attention_mask": attention_mask}
        return self.encoder(x, **masks).last_hidden_state


def text_inputs(batch: int, length: int) -> dict[str, Array]:
    """Random words, of which the last eighth are padding."""
    mask = np.tile(np.arange(length) < length - length // 8, (batch, 1)).astype(np.int64)
    return {
        "input": np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask,
        "attention_mask": mask,
    }


def export(model: Model, path: Path) -> dict[str, Array]:
    torch.manual_seed(0)
    encoder = AutoModel.from_pretrained(model.source.partition(":")[2]).eval()
    axes = {0: "batch"}
    match encoder.main_input_name:
        case "input_ids":
            inputs, axes[1] = text_inputs(2, model.size), "length"
        case "input_values":
            inputs, axes[1] = {"input": 0.1 * torch.randn(2, model.size).numpy()}, "length"
        case "input_features":
            encoder = encoder.encoder
            inputs = {"input": weights.images(2, 1, (model.channels, model.size))[:, 0].numpy()}
        case _:
            inputs = {"input": weights.images(2, 3, (model.size, model.size)).numpy()}
    torch.onnx.export(
        LastHiddenState(encoder).eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        path,
        input_names=[*inputs],
        output_names=["output"],
        opset_version=20 if model.dynamo else 17,
        dynamo=model.dynamo,
        dynamic_axes=dict.fromkeys(inputs, axes),
        external_data=False,
        verbose=False,
    )
    return {name: x[: model.batch] for name, x in inputs.items()}
