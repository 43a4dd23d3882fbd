"""OpenCL drivers that are not like PoCL, by way of programs/opencl_shim.c; and compiling in parallel."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import (
    PROGRAMS,
    SERVE,
    SMALL_TASKS,
    autotune,
    check_log,
    records,
    report,
    trials,
    write_workload,
)
from models import Sketch, noise, outputs_of

pytestmark = pytest.mark.skipif(not Path("/etc/OpenCL/vendors/pocl.icd").exists(), reason="there is no PoCL")
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")

CONV = {**SMALL_TASKS[0], "in_channels": 8, "out_channels": 16, "size": 8}
LOG = Path("tasks.log")


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    """The flags that choose it."""
    library = tmp_path_factory.mktemp("shim") / "libshim.so"
    source = PROGRAMS / "opencl_shim.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-Wall", "-Werror", source, "-lOpenCL", "-o", library], check=True
    )
    return ("--target", "opencl", "--opencl-library", library)


@pytest.fixture(autouse=True)
def compiles_quickly(monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


def events():
    return Counter(line.split()[0] for line in Path("shim-events").read_text().splitlines())


def tune(task, *flags):
    return autotune("tune", write_workload(Path("tasks.json"), [task]), *flags)


def own_kernel(fates):
    """The shim's compiler fails for fates 1 and 2, and any compiler for 3. Fate 4 takes the wrong type."""
    Path("own.cl").write_text(
        "#if FATE == 3\n#error refused\n#endif\n"
        "#if FATE == 4\ntypedef float word;\n#else\ntypedef int word;\n#endif\n"
        "__kernel void f(__global word* y) { y[get_global_id(0)] = 7 + FATE / 100; }\n"
    )
    output = {"name": "y", "role": "output", "dtype": "int32", "shape": [4], "expected_value": 7}
    task = {"op": "kernel", "language": "opencl", "source": "own.cl", "entry": "f", "knobs": {"FATE": fates}}
    return task | {"arguments": [output], "grid": [1], "block": [4], "default": {"FATE": fates[0]}}


@needs_two_cores
def test_a_convolution_tunes_where_each_kernel_may_have_64_threads_and_compilers_overlap(shim, monkeypatch):
    monkeypatch.setenv("SHIM_LIMITS", "all")
    monkeypatch.setenv("SHIM_MEET", "1")
    tune(CONV, *shim, "--trials", 9, "--tuner", "random")
    check_log(LOG)
    assert len(trials(LOG)) == 9
    assert records(LOG)[0]["device"]["limits"]["max_threads"] == 64
    seen = events()
    assert seen["met"] == seen["compiler"] >= 2
    assert seen["loaded"] == seen["built-ahead"] >= 8
    assert seen["undisturbed"] > 0
    assert seen["disturbed"] == seen["too-large"] == 0


@pytest.mark.parametrize(
    "habits", [{"SHIM_LIMITS": "demanding"}, {"SHIM_LIMITS": "all", "SHIM_REFUSES": "1"}]
)
def test_the_limit_is_found_however_the_driver_tells_it(shim, monkeypatch, habits):
    for name, value in habits.items():
        monkeypatch.setenv(name, value)
    assert report("doctor", *shim)["targets"][0]["device"]["limits"]["max_threads"] == 64


def softmax_of_product():
    """It has a kernel that packs, one that multiplies, and glue."""
    x, weights = noise(24, 40), noise(40, 300)
    s = Sketch(x=x)
    s.save(Path("model.onnx"), s.Softmax(s.MatMul("x", weights)))
    powers = np.exp(x @ weights)
    return x, powers / powers.sum(axis=1, keepdims=True)


def test_a_model_runs_though_a_limit_shows_only_once_its_kernels_are_compiled(shim, monkeypatch):
    monkeypatch.setenv("SHIM_LIMITS", "generated")
    x, expected = softmax_of_product()
    np.testing.assert_allclose(outputs_of(Path("model.onnx"), {"x": x}, *shim)[0], expected, atol=1e-5)
    assert events()["too-large"] > 0


def test_a_library_for_the_mali_preset_fits_itself_to_the_driver(shim, monkeypatch):
    x, expected = softmax_of_product()
    autotune("build", "model.onnx", "--target", "opencl:mali", "--no-check", "-o", "out")
    link = ["-Iout", "-Lout", "-lmodel", "-Wl,-rpath,out", "-pthread"]
    options = f'-DOPTIONS=&(autotune_options){{.driver = "{shim[-1]}"}}'
    subprocess.run(["cc", PROGRAMS / "run_model.c", options, *link, "-o", "program"], check=True)
    monkeypatch.setenv("POCL_CACHE_DIR", "cache")
    monkeypatch.setenv("SHIM_LIMITS", "all")
    monkeypatch.setenv("SHIM_REFUSES", "1")
    ran = subprocess.run(["./program"], input=x.tobytes(), capture_output=True, check=True)
    np.testing.assert_allclose(np.frombuffer(ran.stdout, np.float32), expected.ravel(), atol=1e-5)
    assert events()["too-large"] > 0


@needs_two_cores
def test_on_a_remote_device_each_failure_to_compile_is_its_own_configs(shim):
    task = own_kernel(list(range(9)))
    tune(
        task,
        *shim,
        "--trials",
        9,
        "--tuner",
        "grid",
        "--build-timeout",
        "5s",
        "--device",
        f"exec:{SERVE}",
    )
    outcomes = {trial["config"]["FATE"]: (trial["error_no"], trial.get("blame")) for trial in trials(LOG)}
    failed = {1: (3, "config"), 2: (6, "config"), 3: (3, "config"), 4: (1, "config")}
    assert outcomes == dict.fromkeys(range(9), (0, None)) | failed
    seen = events()
    assert seen["hung"] == 2  # once beside the others, and once alone
    assert seen["loaded"] > 0


@needs_two_cores
@pytest.mark.parametrize("binaries", ["none", "rejected"])
def test_without_binaries_the_worker_compiles(shim, monkeypatch, binaries):
    monkeypatch.setenv("SHIM_BINARIES", binaries)
    tune(own_kernel([0, *range(5, 13)]), *shim, "--trials", 9, "--tuner", "grid")
    check_log(LOG)
    seen = events()
    assert seen["loaded"] == 0 < seen["built-ahead"]
    assert (seen["rejected"] > 0) == (binaries == "rejected")
