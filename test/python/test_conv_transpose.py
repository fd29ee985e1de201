import numpy as np
import pytest
import reference
import tilewright as tw


def test_it_is_a_convolution_of_the_spread_input(normal):
    x, iohw, bias = normal(2, 5, 6, 8), normal(8, 12, 3, 3), normal(12)
    spread = np.zeros((2, 10, 12, 8))
    spread[:, ::2, ::2] = x
    ohwi = iohw.transpose(1, 2, 3, 0)
    exact = reference.conv(spread, ohwi[:, ::-1, ::-1], padding=1) + bias
    options = {"stride": 2, "padding": 1, "output_padding": 1}
    reference.assert_close(tw.ConvTranspose2d(ohwi, bias, **options)(x), exact)
    reference.assert_close(tw.ConvTranspose2d(iohw, bias, weight_order="iohw", **options)(x), exact)


@pytest.mark.parametrize(
    ("message", "options"),
    [("groups is 3", {"groups": 3}), ("weight_order is 'oihw'", {"weight_order": "oihw"})],
)
def test_refusals(normal, message, options):
    with pytest.raises(ValueError, match=message):
        tw.ConvTranspose2d(normal(4, 2, 2, 4), **options)


def test_quantized():
    op = tw.ConvTranspose2d(
        np.full((1, 1, 1, 1), 3, np.int8),
        np.int32([10]),
        stride=2,
        input_quant=(1.0, 100),
        weight_scales=0.5,
        output_quant=(1.0, 20),
    )
    assert op(np.uint8([102, 96]).reshape(1, 1, 2, 1)).ravel().tolist() == [28, 25, 19]
