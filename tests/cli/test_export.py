"""`build` and `best --emit`: what they write is compiled into C programs, and those are run."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import (
    BOARD_CC,
    ON_BOARD,
    PROGRAMS,
    QEMU_BOARD,
    SMALL_TASKS,
    autotune,
    needs_board,
    needs_toolkit,
    report,
    write_workload,
)
from models import Sketch, dense_model, noise, outputs_of

MODEL = Path("model.onnx")
CONV = [{**SMALL_TASKS[0], "epilogue": ["bias"]}]


def program(source, library, compiler="cc"):
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread", "-Iout", "-Lout"]
    subprocess.run([compiler, source, *flags, f"-l{library}", "-Wl,-rpath,out", "-o", "program"], check=True)
    return "./program"


def answer(command, *arrays):
    result = subprocess.run(command, input=b"".join(array.tobytes() for array in arrays), capture_output=True)
    return np.frombuffer(result.stdout, np.float32) if result.returncode == 0 else result.stderr.decode()


def example_made_by_cmake():
    subprocess.run("cmake -S out -B made -G Ninja && cmake --build made", shell=True, check=True)
    return subprocess.run(["./example"], cwd="made", capture_output=True, text=True)


def check_model(*build_flags, compiler="cc", emulator=()):
    x, expected = dense_model(MODEL)
    manifest = report("build", MODEL, "-o", "out", *build_flags)
    found = answer([*emulator, program(PROGRAMS / "run_model.c", "model", compiler)], x)
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-4)
    return manifest


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_c_program_runs_the_tuned_model_for_the_logs_target(target):
    dense_model(MODEL)
    autotune("tune", MODEL, "--target", target, "--trials", 2)
    manifest = check_model("--log", "model.log", "--strict")
    assert manifest["target"].startswith(target) and manifest["tuned"] == 2
    assert example_made_by_cmake().returncode == 0
    needed = subprocess.run(["readelf", "-d", "out/libmodel.so"], capture_output=True, text=True).stdout
    assert needed.count("(NEEDED)") == needed.count("[libc.so")


@needs_board
def test_a_boards_log_gives_a_boards_library():
    dense_model(MODEL)
    autotune("tune", MODEL, "--trials", 4, "--device", ON_BOARD)
    assert (
        "needs glibc 2.34" in autotune("build", MODEL, "-o", "out", "--log", "model.log", "--no-check").stderr
    )
    check_model("--log", "model.log", "--strict", "--cc", BOARD_CC, compiler=BOARD_CC, emulator=QEMU_BOARD)


@needs_toolkit
def test_a_cuda_library_runs_on_the_stand_in(stand_in):
    dense_model(MODEL)
    autotune("build", MODEL, "--target", "cuda", "-o", "out")
    first = float(subprocess.run([program("out/example.c", "model")], capture_output=True).stdout.split()[-1])
    assert first == pytest.approx((np.maximum(noise(70), 0) @ noise(70, 5))[0], abs=1e-4)
    stand_in.setenv("STAND_IN_DEVICES", "0")
    assert "no device of that number" in answer(["./program"])


def test_the_example_gives_a_count_that_the_model_accepts():
    s = Sketch(n=np.ones(2, np.int64))
    s.save(MODEL, s.Div(np.array(6), "n"))
    autotune("build", MODEL, "-o", "out")
    assert subprocess.check_output([program("out/example.c", "model")], text=True).endswith("= 6\n")


@pytest.mark.parametrize("target", ["cpu", "opencl", pytest.param("cuda", marks=needs_toolkit)])
def test_an_index_out_of_range_is_a_status_and_the_next_call_works(target, stand_in):
    s = Sketch(i=np.zeros(1, np.int64))
    s.save(MODEL, s.Gather(np.arange(12, dtype=np.float32).reshape(4, 3), s.Neg("i"), name='a"b\\??/'))
    autotune("build", MODEL, "--target", target, "-o", "out")
    command = [program(PROGRAMS / "index_model.c", "model"), "-1", "-4", "1", "5", "-2"]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[::2] == ["3", "9", "6"]
    status, message = lines[1].split(": ", 1)
    assert (
        status.startswith("an index or a constant is out of range")
        and 'a"b\\' in message
        and lines[3] == lines[1]
    )

    np.save("i.npy", np.array([-4]))
    refused = autotune("run", MODEL, "--target", target, "--input", "i=i.npy", "-o", "results", status=2)
    assert message in refused.stderr and not list(Path().glob("results/*"))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_library_takes_bools_empty_arrays_and_outputs_that_need_no_work(target):
    x, mask = np.array([1e-40, 2, 3], np.float32), np.array([True, False, True])
    s = Sketch(x=x, mask=mask, none=np.zeros(0, np.float32))
    doubled = s.Add("x", s.Concat("none", "x", axis=0))
    results = [s.Not("mask"), doubled, s.Identity(doubled), s.Identity("x"), s.Identity(x), s.Neg("none")]
    s.save(MODEL, *results)
    expected = [~mask, x + x, x + x, x, x, np.zeros(0, np.float32)]
    ran = outputs_of(MODEL, s.inputs, "--target", target)
    assert [(y.dtype, y.tobytes()) for y in ran] == [(y.dtype, y.tobytes()) for y in expected]

    assert report("build", MODEL, "--target", target, "-o", "out")["inputs"][1]["dtype"] == "bool"
    assert "const uint8_t* input1" in Path("out/model.h").read_text()
    found = subprocess.check_output([program(PROGRAMS / "mixed_model.c", "model")])
    assert found == b"".join(y.tobytes() for y in expected)


def plain_opencl():
    source = PROGRAMS / "plain_opencl.c"
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", "-lOpenCL", "-ldl"]
    subprocess.run(["cc", source, *flags, "-o", "plain.so"], check=True)
    return ["--target", "opencl", "--opencl-library", "./plain.so"]


@pytest.mark.parametrize("is_rough", [False, True])
def test_opencl_divides_exactly_where_the_device_can(is_rough, monkeypatch):
    if is_rough:
        monkeypatch.setenv("ROUGH", "1")
    s = Sketch(x=noise(8))
    s.save(MODEL, s.Div("x", noise(8, seed=1)))
    autotune("build", MODEL, *plain_opencl(), "-o", "out")
    in_worker = Path("options").read_text().splitlines()
    example = Path("out/example.c").read_text()
    Path("own.c").write_text(
        example.replace("create(NULL", 'create(&(autotune_options){.driver = "./plain.so"}')
    )
    subprocess.run([program("own.c", "model")], check=True)
    options = Path("options").read_text().splitlines()
    assert len(options) > len(in_worker) > 0
    # The worker's earlier builds only ask the driver for its limits.
    of_model = options[len(in_worker) - 1 :]
    assert {"-cl-fp32-correctly-rounded-divide-sqrt" in line for line in of_model} == {not is_rough}


def test_float64_is_refused_by_an_opencl_device_without_doubles():
    s = Sketch(x=np.ones(8))
    s.save(MODEL, s.Div("x", np.full(8, 3.0), name="third"))
    flags = plain_opencl()
    assert "third: the kernel calculates in float64" in autotune("run", MODEL, *flags, status=3).stderr
    assert "no doubles" in autotune("build", MODEL, *flags, "-o", "out", status=3).stderr


def test_a_library_says_what_is_wrong_instead_of_crashing():
    x, _ = dense_model(MODEL)
    target = report("build", MODEL, "-o", "out")["target"]
    runner = program(PROGRAMS / "run_model.c", "model")
    if "/avx" in target:
        assert "an instruction set" in answer(["qemu-x86_64", "-cpu", "Nehalem", runner], x)
    weights = Path("out/model.weights")
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "cut short" in answer([runner], x)
    weights.unlink()
    assert "cannot be read" in answer([runner], x)


def test_a_library_refuses_weights_of_the_right_size_that_are_not_its_own():
    for seed, folder in enumerate(["out", "retrained"]):
        s = Sketch(x=noise(64, 128))
        s.save(MODEL, s.Relu(s.MatMul("x", noise(128, 128, seed=seed))))
        autotune("build", MODEL, "-o", folder)
    runner, weights = program(PROGRAMS / "run_model.c", "model"), Path("out/model.weights")
    own, other = weights.read_bytes(), Path("retrained/model.weights").read_bytes()
    assert answer([runner], noise(64, 128)).size == 64 * 128
    zeroed, flipped = own[:4096] + bytes(32768) + own[36864:], own[:-1] + bytes([own[-1] ^ 1])
    for impostor in (other, zeroed, flipped):
        assert len(impostor) == len(own)
        weights.write_bytes(impostor)
        assert "another build" in answer([runner], noise(64, 128))


def test_a_library_keeps_to_its_affinity_mask_and_works_after_a_fork():
    dense_model(MODEL)
    autotune("build", MODEL, "-o", "out")
    runner, allowed = program(PROGRAMS / "fork_model.c", "model"), sorted(os.sched_getaffinity(0))
    for cpus in (allowed[:1], allowed[:2]):
        threads = subprocess.check_output(["taskset", "-c", ",".join(map(str, cpus)), runner])
        assert int(threads) == len(cpus)


def test_a_models_name_hides_no_header_of_the_c_library():
    dense_model(Path("features.onnx"))
    autotune("build", "features.onnx", "-o", "out")
    assert [path.name for path in Path("out").glob("*.h")] == ["model_features.h"]
    assert subprocess.run([program("out/example.c", "model_features")]).returncode == 0


def test_a_name_cannot_turn_the_text_around_it():
    name = "in\u202e*/\x1b[31m\x9b"
    s = Sketch(**{name: noise(8, 16)})
    s.save(MODEL, s.MatMul(name, noise(16, 8), name=name))
    printed = [
        autotune(*arguments)
        for arguments in (
            ["extract", MODEL],
            ["tune", MODEL, "--trials", 1],
            ["run", MODEL, "--repeat", 1, "--profile"],
            ["build", MODEL, "-o", "out", "--json"],
            ["best", "model.log", "--emit", "kernels"],
        )
    ]
    texts = [result.stdout + result.stderr for result in printed]
    texts += [path.read_text() for path in Path().glob("*/*.[ch]")]
    assert not re.search("[\u202e\x1b\x9b]", "".join(texts))
    assert json.loads(printed[3].stdout)["inputs"][0]["name"] == name


def test_with_no_compiler_the_source_is_still_written():
    dense_model(MODEL)
    assert "--cc" in autotune("build", MODEL, "-o", "out", "--cc", "no-such-cc", status=3).stderr
    assert example_made_by_cmake().returncode == 0


def test_a_c_program_runs_an_emitted_kernel_on_any_pool():
    autotune("tune", write_workload(Path("conv.json"), [*CONV, SMALL_TASKS[1]]), "--trials", 12)
    autotune("best", "conv.log", "--emit", "out")
    x, w, bias = noise(14, 14, 32), noise(48, 32, 3, 3), noise(48)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3), (0, 1))
    expected = np.einsum("hwcij,ocij->hwo", windows, w) + bias
    found = answer([program(PROGRAMS / "run_kernel.c", "autotune_kernels")], x, w, bias)
    np.testing.assert_allclose(found, np.tile(expected.ravel(), 3), atol=1e-3)
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert [kernel["prefix"] for kernel in manifest["kernels"]] == ["tuned_conv", "tuned_dense"]
    assert example_made_by_cmake().stdout == "tuned_conv: no error\n"


def test_emit_exits_1_if_it_leaves_a_winner_out():
    autotune("tune", write_workload(Path("conv.json"), CONV), "--trials", 1)
    Path("bare.log").write_text(Path("conv.log").read_text().split("\n", 1)[1])
    assert "not exported" in autotune("best", "bare.log", "--emit", "out", status=1).stderr


def test_emitted_opencl_source_runs():
    autotune("tune", write_workload(Path("conv.json"), CONV), "--target", "opencl", "--trials", 1)
    autotune("best", "conv.log", "--emit", "out")
    assert example_made_by_cmake().stdout == "tuned_conv: no error\n"


@needs_toolkit
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not in PATH")
def test_emitted_cuda_source_compiles_and_links(stand_in):
    autotune("tune", write_workload(Path("conv.json"), CONV), "--target", "cuda", "--trials", 1)
    autotune("best", "conv.log", "--emit", "out")
    stand_in.delenv("LD_LIBRARY_PATH")
    assert example_made_by_cmake().stdout.startswith("tuned_conv: ")
