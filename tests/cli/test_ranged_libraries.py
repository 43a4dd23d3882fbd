"""`run`, `build` and `best --emit` where sizes vary, and with state that stays in place."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import EXECUTABLE, PROGRAMS, STAND_IN, autotune, needs_toolkit, report, write_workload
from models import Sketch, branch, name_axes, noise, outputs_of

MODEL = Path("model.onnx")
TARGETS = ["cpu", "opencl", pytest.param("cuda", marks=needs_toolkit)]
WEIGHTS = noise(8, 5)
ROWS = "--dim=rows=0..40"
CACHE = ["--dim=past=0..9", "--dim=more=1..3", "--state=Concat0=cache"]


def save_pairs_model(name="rows"):
    """Its rows must be even."""
    s = Sketch(x=noise(2, 8))
    s.save(MODEL, s.Reshape(s.Relu(s.MatMul("x", WEIGHTS)), np.array([-1, 10])))
    name_axes(MODEL, x=[name])


def save_cache_model():
    s = Sketch(cache=noise(2, 1, 4), new=noise(2, 1, 4), mode=np.array(7))
    present = s.Concat("cache", "new", axis=1)
    total = s.ReduceSum(present, np.array([1]), keepdims=0)
    chosen = s.If(
        s.Equal("mode", np.array(7)), then_branch=branch("Abs", total), else_branch=branch("Neg", total)
    )
    s.save(MODEL, present, chosen)
    name_axes(MODEL, cache=[None, "past"], new=[None, "more"])


def printed_by(source, library, *more, words=()):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Iout", "-Lout", "-Wl,-rpath,out"]
    subprocess.run(["cc", source, *flags, f"-l{library}", *more, "-o", "program"], check=True)
    return subprocess.check_output(["./program", *map(str, words)], text=True)


@pytest.mark.parametrize("target", TARGETS)
def test_one_library_serves_every_size_and_names_those_that_it_refuses(target, stand_in):
    save_pairs_model()
    autotune("build", MODEL, "--dim=rows=2", "-o", "fixed", "--name", "fixed", "--no-check")
    manifest = report("build", MODEL, ROWS, "--target", target, "-o", "out")
    assert manifest["checked"] and manifest["sizes"] == [
        {"name": "rows", "field": "rows", "from": 0, "to": 40}
    ]
    beside_fixed = ["-Ifixed", "-Lfixed", "-lfixed", "-Wl,-rpath,fixed"]
    served = [6, 40, 0, 2, 34]
    printed = printed_by(PROGRAMS / "ranged_model.c", "model", *beside_fixed, words=[41, -1, 3, *served])
    ranges, above, below, odd, *answers = printed.splitlines()
    assert ranges == "rows 0 40"
    assert above == "rows (axis 0 of 'x') is 41, and its range is 0..40" and "is -1" in below
    assert "Reshape" in odd and odd.endswith("rows=3")
    for rows, answer in zip(served, answers, strict=True):
        y = np.maximum((np.arange(8 * rows) % 7).reshape(rows, 8) @ WEIGHTS, 0)
        assert list(map(float, answer.split())) == pytest.approx([rows / 2, 10, 20 * rows, y.sum()], rel=1e-5)


def test_a_size_may_have_a_keywords_name():
    save_pairs_model("int")
    autotune("build", MODEL, "--dim=int=2..8", "-o", "out", "--no-check")
    assert printed_by("out/example.c", "model") == "output0[0] = 0\n"


@pytest.mark.parametrize("target", TARGETS)
def test_run_takes_the_sizes_from_its_files(target, stand_in):
    save_pairs_model()
    for rows in (0, 14):
        x = noise(rows, 8)
        (y,) = outputs_of(MODEL, {"x": x}, ROWS, "--target", target, "--profile")
        np.testing.assert_allclose(y, np.maximum(x @ WEIGHTS, 0).reshape(-1, 10), atol=1e-5)


def test_run_says_which_sizes_it_chose_and_writes_nothing_for_wrong_ones():
    save_pairs_model()
    facts = report("run", MODEL, ROWS, "--typical=rows=12", "--repeat", 1)
    assert facts["sizes"] == {"rows": 12} and facts["outputs"][0]["shape"] == [6, 10]
    np.save("x.npy", noise(42, 8))
    refused = autotune("run", MODEL, ROWS, "--input", "x=x.npy", "-o", "results", status=2).stderr
    assert all(part in refused for part in ("rows", "42", "40")) and not list(Path().glob("results/*"))


@pytest.mark.parametrize("target", TARGETS)
def test_a_cache_grows_in_place_and_a_scalar_picks_the_branch(target, stand_in):
    save_cache_model()
    autotune("build", MODEL, *CACHE, "--target", target, "-o", "out", "--no-check")
    more = []
    if target == "cuda":
        headers = re.search("CUDA_HEADERS:PATH=(.*)", (EXECUTABLE.parent / "CMakeCache.txt").read_text())[1]
        more = ["-DON_STREAMS", "-isystem", headers, STAND_IN / "libcuda.so.1"]
    assert printed_by(PROGRAMS / "cache_model.c", "model", *more) == "3 4 -5 7 " * (3 if more else 2)


def test_run_takes_and_gives_a_state_as_a_dense_array():
    save_cache_model()
    inputs = {"cache": noise(2, 4, 4), "new": noise(2, 2, 4), "mode": np.array(0)}
    present, total = outputs_of(MODEL, inputs, *CACHE)
    np.testing.assert_array_equal(present, np.concatenate([inputs["cache"], inputs["new"]], axis=1))
    np.testing.assert_allclose(total, -present.sum(axis=1), atol=1e-5)


def emit_ranged_product(target):
    task = {"name": "dense", "op": "matmul", "m": {"from": 1, "to": 40}, "n": 16, "k": 8, "constant_b": True}
    write_workload(Path("work.json"), [task])
    autotune("tune", "work.json", "--target", target, "--trials", 1, "--log", "work.log")
    autotune("best", "work.log", "--emit", "out")


def test_an_emitted_kernel_takes_its_sizes():
    emit_ranged_product("cpu")
    printed = printed_by(PROGRAMS / "ranged_kernel.c", "autotune_kernels")
    assert printed == "8 0: m is 41, and its range is 1..40\n"
    assert printed_by("out/example.c", "autotune_kernels") == "tuned_dense: no error\n"


def test_emitted_gpu_source_comes_with_the_formulas_of_its_blocks():
    emit_ranged_product("opencl")
    subprocess.run(
        "cc -Wall -Werror example.c -lOpenCL -o example && ./example", shell=True, cwd="out", check=True
    )
