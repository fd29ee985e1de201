"""OpenVINO at the precision that it picks for this CPU."""

from ..models import Model
from ..operators import Problem
from . import Runner, openvino

VERSION = openvino.VERSION


def prepare(problem: Problem, threads: int) -> list[Runner]:
    return openvino.prepare(problem, threads, precision={})


def prepare_model(model: Model, threads: int) -> Runner:
    return openvino.prepare_model(model, threads, precision={})
