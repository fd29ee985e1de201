import pytest
import tilewright.onnxruntime


@pytest.fixture(autouse=True)
def _provider_is_built():
    try:
        tilewright.onnxruntime.library_path()
    except RuntimeError as error:
        pytest.skip(str(error))
