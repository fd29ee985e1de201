"""OpenVINO at the precision that it picks for this CPU. It runs only the exported models."""

from ..models import Model
from . import Runner, openvino

VERSION = openvino.VERSION


def prepare_model(model: Model, threads: int) -> Runner:
    return openvino.prepare_model(model, threads, precision={})
