"""Past each limit of docs/limits.md, an input is refused in little memory."""

import gzip
import json
import resource
import subprocess
from pathlib import Path

import pytest
from harness import SANITIZED, TIMEOUT_SECONDS, command

MIB = 1 << 20
MATMUL = {"op": "matmul", "m": 8, "n": 8, "k": 8}


def workload(*tasks):
    return json.dumps({"tasks": tasks}).encode()


def notation(expression):
    return workload({"op": "compute", "expression": expression, "extents": {"i": 4}})


def kernels(count, source_bytes):
    Path("big.c").write_text("// " + "x" * source_bytes)
    kernel = {
        "op": "kernel",
        "language": "c",
        "source": "big.c",
        "knobs": {"A": [1]},
        "reference": "y[i] = x[i]",
    }
    arguments = [{"name": "y", "role": "output", "shape": [4]}, {"name": "x", "shape": [4]}]
    return workload(*[kernel | {"entry": f"f{i}", "arguments": arguments} for i in range(count)])


TOO_LARGE = {
    "larger than 48": lambda: gzip.compress(b"\n".join([b" " * MIB] * 16)) * 200,
    "longer than 64": lambda: gzip.compress(b"x" * 16 * MIB) * 200,
    "line 1 is longer than 64": lambda: gzip.compress(("x" * 8 * MIB).encode("utf-16")) * 200,
    "more than 20000 tasks": lambda: workload(*[MATMUL] * 20_001),
    "more than 4000000 JSON values": lambda: b'{"tasks": [' + b"0," * 20 * MIB + b"0]}",
    "more than 10000 keys": lambda: workload(MATMUL | {str(key): 0 for key in range(1_000_000)}),
    "nested more than 256": lambda: b'{"tasks": ' + b"[" * MIB,
    "2147483647": lambda: workload(MATMUL | {"m": 1 << 31}),
    "16": lambda: workload({"op": "softmax", "shape": [1] * 17}),
    "nested": lambda: notation("Y[i] = " + "(" * 1000 + "X[i]" + ")" * 1000),
    "8192": lambda: notation("Y[i] = X[i]" + " + X[i]" * MIB),
    "big.c: it is larger than 16": lambda: kernels(1, 17 * MIB),
    "files the workload is larger than 48": lambda: kernels(100, 15 * MIB),
}


def refusal(*arguments):
    def cap_memory():
        if not SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))

    result = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, preexec_fn=cap_memory
    )
    assert result.returncode == 2, result.stderr
    return result.stderr


@pytest.mark.parametrize("cause", TOO_LARGE)
def test_a_workload_past_a_limit_is_refused(cause):
    Path("large.json").write_bytes(TOO_LARGE[cause]())
    assert cause in refusal("tune", "large.json")
    assert not Path("large.log").exists()


def test_a_model_past_the_limit_is_not_read():
    with Path("large.onnx").open("wb") as file:
        file.truncate(3 << 30)
    assert "2 GiB" in refusal("extract", "large.onnx")
