"""A small input that describes vast work is refused or served in little memory, and can be stopped."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    SANITIZED,
    TIMEOUT_SECONDS,
    contents,
    running,
    shell,
    trials,
    wait_until,
    write_workload,
)
from kernels import array, kernel
from models import Sketch, noise
from onnx import numpy_helper

MODEL = Path("model.onnx")
VAST = np.array([10**6, 10**6])
ONE = numpy_helper.from_array(np.ones(1, np.float32))


def in_a_gibibyte(line, status):
    """Processor time is capped too, at many times what any of these takes."""
    return shell(line if SANITIZED else f"ulimit -v {1 << 20} -t 20; {line}", status)


MODELS = {
    "fill": ((1, 10**6), lambda s: s.MatMul("x", s.ConstantOfShape(VAST, value=ONE))),
    "tile": ((1, 2 * 10**6), lambda s: s.MatMul("x", s.Tile(noise(2, 2), VAST))),
    "resize": ((1, 1, 1, 4), lambda s: s.Resize("x", "", np.float32([1, 1, 1, 2e8]), mode="linear")),
    "product": (
        (1, 5000),
        lambda s: s.MatMul("x", s.MatMul(*[s.ConstantOfShape(VAST // 200, value=ONE)] * 2)),
    ),
    "resizes": ((1, 4), lambda s: s.Sum(*[s.Resize("x", "", np.float32([1, 3999999.5])) for _ in range(40)])),
    "wide": ((4,), lambda s: s.Sum(*["x"] * 50_000)),
    "expand": ((1, 1), lambda s: s.Expand("x", VAST)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_describes_vast_work_is_refused(name):
    shape, make = MODELS[name]
    s = Sketch(x=np.zeros(shape, np.float32))
    s.save(MODEL, s.Softmax(make(s)))
    for line in ("autotune run model.onnx -o out", "autotune build model.onnx -o out"):
        assert "hint:" in in_a_gibibyte(line, 2).stderr
    assert not Path("out").exists()


def test_knobs_that_each_keep_their_limit_are_limited_together():
    knobs = {f"K{i}": {"from": 1, "to": 100_000} for i in range(256)}
    write_workload(Path("k.json"), [kernel("void k(float* y) {}", [], [array("y", "output")], knobs=knobs)])
    assert "4000000" in in_a_gibibyte("autotune tune k.json --trials 2", 2).stderr


@pytest.mark.parametrize("has_header", [False, True])
def test_an_input_is_judged_by_its_header(has_header):
    s = Sketch(x=noise(4))
    s.save(MODEL, s.Tanh("x"))
    with Path("big.npy").open("wb") as file:
        if has_header:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (1 << 31,)}
            )
        file.truncate(file.tell() + (8 << 30))
    told = in_a_gibibyte("autotune run model.onnx --input x=big.npy", 2).stderr
    assert ("2147483648" if has_header else "big.npy") in told


def test_a_long_chain_compiles_and_is_right():
    x = noise(4, 16)
    s, value, expected = Sketch(x=x), "x", x.astype(np.float64)
    for _ in range(10_000):
        value, expected = s.Tanh(value), np.tanh(expected)
    s.save(MODEL, value)
    np.save("x.npy", x)
    in_a_gibibyte("autotune run model.onnx --input x=x.npy -o out --repeat 1", 0)
    np.testing.assert_allclose(np.load("out/0.npy"), expected, rtol=1e-3)


def test_wide_nodes_compile_and_are_right():
    x, parts = noise(1, 4, 2, 2), [noise(2, seed=seed) for seed in range(100)]
    s = Sketch(x=x)
    s.save(MODEL, s.Mean(*["x"] * 25_000), s.Sum(*parts, "x"), s.LRN("x", size=10**8, alpha=1e8))
    np.save("x.npy", x)
    in_a_gibibyte("autotune run model.onnx --input x=x.npy -o out --repeat 1", 0)
    for i, expected in enumerate([x, sum(parts) + x, x / (1 + (x * x).sum(1, keepdims=True)) ** 0.75]):
        np.testing.assert_allclose(np.load(f"out/{i}.npy"), expected, rtol=1e-3)


def many_tasks():
    tasks = [{"op": "matmul", "m": 1 + i % 150, "n": 1 + i // 150, "k": 8} for i in range(20_000)]
    return write_workload(Path("many.json"), tasks)


def test_the_most_tasks_need_no_long_start():
    many_tasks()
    line = "autotune tune many.json --trials 2 --json"
    assert json.loads(in_a_gibibyte(line, 1).stdout)["new_trials"] == len(trials(Path("many.log"))) == 2


def test_time_holds_while_the_workload_is_being_read():
    os.mkfifo("never.json")
    assert "--time" in shell("autotune tune never.json --time 100ms", 1).stderr


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("name", ["run", "build"])
def test_ctrl_c_stops_a_compilation_and_leaves_nothing(name):
    s = Sketch(x=noise(4, 16))
    s.save(MODEL, s.Concat(*[s.Add("x", np.float32([i])) for i in range(10_000)], axis=0))
    before = contents()
    with running(name, MODEL, "-o", "out") as process:
        wait_until(lambda: processor_seconds(process.pid) > 0.5, "it is at work")
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == 130
    assert contents() == before
