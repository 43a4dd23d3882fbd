"""What `build` writes for CUDA, on the stand-in driver: graphs, streams, and other cards and drivers."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import EXECUTABLE, PROGRAMS, STAND_IN, autotune, needs_toolkit
from kernels import array, errors, kernel, tune_all
from models import Sketch, dense_model, noise, outputs_of

MODEL = Path("model.onnx")

pytestmark = [needs_toolkit, pytest.mark.usefixtures("stand_in")]


def graphs():
    """What has befallen graphs since it was last asked, such as "launched 2" for one of two kernels."""
    path = Path(os.environ["STAND_IN_FOLDER"], "graphs")
    lines = path.read_text().splitlines()
    path.unlink()
    return lines


def compile_client(source, *more):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", "-Iout", "-Lout"]
    subprocess.run(["cc", source, *flags, "-lmodel", "-Wl,-rpath,out", *more, "-o", "client"], check=True)


def client_says(*words, **orders):
    variables = {f"STAND_IN_{name.upper()}": str(value) for name, value in orders.items()}
    result = subprocess.run(["./client", *words], env=os.environ | variables, capture_output=True, text=True)
    return result.stdout + result.stderr


def build_small_model(*flags):
    """Returns what `build` printed. The example prints "= 3"."""
    s = Sketch(x=noise(8))
    s.save(MODEL, s.Add("x", np.full(8, 3, np.float32)))
    printed = autotune("build", MODEL, "-o", "out", "--no-check", *flags).stdout
    compile_client("out/example.c")
    return printed


def test_run_replays_one_graph_of_all_the_kernels():
    x, expected = dense_model(MODEL)
    np.testing.assert_allclose(outputs_of(MODEL, {"x": x}, "--target", "cuda")[0], expected, atol=1e-4)
    made, *launched = graphs()
    kernels = int(made.removeprefix("made "))
    assert kernels >= 2
    assert set(launched) == {f"launched {kernels}"}


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_short_kernels_are_timed_in_a_graph_and_in_order(cache):
    source = """__global__ void clear(float* y) { y[threadIdx.x] = 0; }
        __global__ void count(float* y) { y[threadIdx.x] += MODE; }"""
    # So many that no graph of the probe's passes for theirs.
    entries = ["clear", *["count"] * 60]
    launches = [{"entry": entry, "arguments": ["y"], "grid": [1], "block": [100]} for entry in entries]
    task = kernel(source, [1], [array("y", "output")], "cuda", launches=launches, reference="y[i] = 60")
    del task["entry"]
    assert errors(tune_all(task, "--cache", cache)) == {1: 0}
    assert f"launched {len(entries)}" in graphs()


def test_a_library_takes_device_pointers_and_streams():
    s = Sketch(x=noise(16))
    row = s.Cast(s.Gather("x", np.array([0])), to=7)
    s.save(MODEL, s.Add(s.MatMul("x", noise(16, 8)), s.Gather(noise(4, 8), row, name="pick")))
    autotune("build", MODEL, "--target", "cuda", "-o", "out", "--no-check")
    headers = re.search("CUDA_HEADERS:PATH=(.*)", (EXECUTABLE.parent / "CMakeCache.txt").read_text())[1]
    compile_client(PROGRAMS / "stream_model.c", "-isystem", headers, STAND_IN / "libcuda.so.1")
    *refusals, bad_input = client_says("4", devices=2).splitlines()
    assert refusals == [
        "output0 is null",
        "input0 is not in memory that the GPU can reach",
        "input0 is not aligned to 64 bytes",
        "output0 overlaps input0",
        *["the stream is not of the primary context of the instance's GPU"] * 2,
    ]
    assert "pick" in bad_input
    # One for each of three instances, whatever their pointers, and the client's own.
    assert sum(line.startswith("made") for line in graphs()) == 4


def test_a_library_runs_on_later_cards_and_names_why_it_cannot_on_others():
    printed = build_small_model("--target", "cuda:a100")
    needs = re.search(r"It needs a GPU of sm_80 or later, and a driver of CUDA (\d+)\.0 or later.*", printed)
    assert needs[0] in Path("out/model.h").read_text()
    release = int(needs[1])
    for arch in (80, 86, 90, 120):
        assert client_says(arch=arch) == "output0[0] = 3\n"
    assert "the GPU is an sm_75, and the code needs sm_80 or later" in client_says(arch=75)
    older = client_says(arch=80, driver=1000 * release - 920)
    assert f"of CUDA {release - 1}.8, and the code needs CUDA {release}.0 or later" in older
    assert "of CUDA 10.2, and the oldest that will do is 11.4" in client_says(arch=80, driver=10020)
    assert "no CUDA-capable device" in client_says(devices=0)

    # As if its kernel were tuned to all the shared memory of an A100.
    source, count = re.subn(r", 0u(, \d+u, -1\}, /\*)", r", 166912u\1", Path("out/model.c").read_text())
    assert count == 1
    Path("out/model.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "out/model.c", "-o", "out/libmodel.so"], check=True)
    assert client_says(arch=90) == "output0[0] = 3\n"
    assert "166912 bytes of dynamic shared memory, and this GPU gives a block 101376" in client_says(arch=89)


def test_a_jetson_with_cuda_11_4_is_served_by_nvrtc_11(stand_in):
    stand_in.setenv("STAND_IN_ARCH", "87")
    stand_in.setenv("STAND_IN_DRIVER", "11040")
    shutil.copy(STAND_IN / "libnvrtc.so", "libnvrtc.so.11.2")
    stand_in.setenv("LD_LIBRARY_PATH", str(Path.cwd()), prepend=":")
    assert "sm_87 or later, and a driver of CUDA 11.4 or later (11.8" in build_small_model("--target", "cuda")
    assert client_says() == "output0[0] = 3\n"
    assert "of CUDA 11.4, and on this sm_90 the code needs CUDA 11.8 or later" in client_says(arch=90)
