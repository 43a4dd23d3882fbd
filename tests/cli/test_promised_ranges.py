"""An emitted kernel does not take weights that would make its sums wrong."""

import ctypes
import json
from pathlib import Path

from harness import autotune

OK, BAD_INPUT = 0, 8


def test_pack_refuses_weights_outside_their_range():
    task = {"name": "dense", "op": "matmul", "m": 2, "n": 8, "k": 8, "dtype": "uint8", "constant_b": True}
    Path("w.json").write_text(json.dumps(task | {"weight_range": [-64, 64]}))
    autotune("tune", "w.json", "--trials=1")
    autotune("best", "w.log", "--emit=kernels")
    (kernel,) = json.loads(Path("kernels/manifest.json").read_text())["kernels"]
    pack = ctypes.CDLL(str(Path("kernels/libautotune_kernels.so").resolve())).tuned_dense_pack
    packed = ctypes.create_string_buffer(kernel["packed_bytes"])
    for last, status in {64: OK, -64: OK, 65: BAD_INPUT, -65: BAD_INPUT}.items():
        assert pack((ctypes.c_int8 * 64)(*[0] * 63, last), packed) == status
