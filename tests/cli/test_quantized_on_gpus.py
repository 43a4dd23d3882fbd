"""A quantised model gives with CUDA what it gives on the CPU."""

import numpy as np
from harness import needs_toolkit, report
from models import Sketch, name_axes, noise, outputs_of
from test_block_weights import integers, n_bits, saved


def quantized_model(path):
    """A QDQ convolution with a residual, a MatMulInteger, and a MatMulNBits."""
    s = Sketch(image=noise(2, 8, 5, 5), rows=noise(2, 3, 64))

    def rounded(value, scale, zero):
        to = np.array(scale, np.float32), np.array(zero, np.uint8)
        return s.DequantizeLinear(s.QuantizeLinear(value, *to), *to)

    image = rounded("image", 0.0079, 127)
    filters = s.DequantizeLinear(integers(256, 8, 8, 3, 3).view(np.int8), noise(8) / 999 + 0.002, axis=0)
    residual = rounded(s.Add(rounded(s.Conv(image, filters, pads=[1] * 4), 0.021, 120), image), 0.03, 131)
    bytes_of_rows = s.QuantizeLinear("rows", np.array(0.0083, np.float32), np.array(125, np.uint8))
    product = s.MatMulInteger(
        bytes_of_rows, integers(256, 64, 20), np.array(125, np.uint8), integers(256, 20)
    )
    return s.inputs, saved(s, path, residual, product, n_bits(s, "rows", level=4)[0])


@needs_toolkit
def test_a_model_gives_the_same_integers_as_on_the_cpu(tmp_path, stand_in):
    stand_in.setenv("STAND_IN_ARCH", "80")
    inputs, model = quantized_model(tmp_path / "model.onnx")
    name_axes(model, rows=[None, "tokens"])
    sizes = "--dim=tokens=1..40"
    assert {task["dtype"] for task in report("extract", model, sizes)["tasks"]} == {"uint8", "int8"}
    *exact, floats = outputs_of(model, inputs, sizes, "--target=cuda")
    *expected, expected_floats = outputs_of(model, inputs, sizes)
    for found, wanted in zip(exact, expected, strict=True):
        assert len(np.unique(wanted)) > 50
        np.testing.assert_array_equal(found, wanted)
    np.testing.assert_allclose(floats, expected_floats, rtol=2e-5, atol=2e-5)
