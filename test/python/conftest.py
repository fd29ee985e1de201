import numpy as np
import pytest


@pytest.fixture
def normal():
    rng = np.random.default_rng(1)
    return lambda *shape: rng.standard_normal(shape, np.float32)
