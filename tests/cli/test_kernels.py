"""Users' own kernels: in C, in OpenCL on PoCL, and in CUDA on the stand-in driver."""

import gzip
import os
from pathlib import Path
from typing import Any

import pytest
from harness import (
    EXAMPLES,
    SMALL_TASKS,
    autotune,
    check_log,
    needs_toolkit,
    records,
    report,
    running,
    trials,
    wait_until,
    write_workload,
)
from kernels import LOG, WORKLOAD, array, errors, kernel, plain_kernel, tune_all

KERNELS = EXAMPLES / "kernels"

UNRULY = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
enum { slow, fast, syntax, undefined, crash, aborts, exit_0, exit_3, loop, hoard, reserve, chatter, flood,
       overrun, far_overrun, spoil, nothing, wrong };
void* volatile kept;
void nowhere(void);
void k(float* y, float* x) {
  _Static_assert(MODE != syntax, "no such mode");
  if (MODE == slow) for (volatile int i = 0; i < 3000000; ++i) {}
  if (MODE == undefined) nowhere();
  if (MODE == crash) *(volatile int*)kept = 1;
  if (MODE == aborts) abort();
  if (MODE == exit_0 || MODE == exit_3) exit(MODE == exit_0 ? 0 : 3);
  while (MODE == loop) kept = 0;
  while (MODE == hoard) memset(kept = malloc(16 << 20), 1, 1 << 20);
  while (MODE == reserve) kept = malloc(1 << 20);
  if (MODE == chatter) for (int i = 0; i < 200000; ++i) puts("ATUN and so on");
  while (MODE == flood) puts("more");
  if (MODE == nothing) return;
  for (int i = 0; i < 100; ++i) y[i] = 2 * x[i];
  if (MODE == overrun) y[100] = 0;
  if (MODE == far_overrun) y[5000] = 0;
  if (MODE == spoil) x[0] = 0;
  if (MODE == wrong) y[37] += 1;
}
"""
VERDICTS = {
    "syntax": (2, "k.c:10:"),
    "undefined": (2, "nowhere"),
    "crash": (4, "SIGSEGV"),
    "aborts": (4, "SIGABRT"),
    "exit_0": (4, "exited with status 0"),
    "exit_3": (4, "exited with status 3"),
    "loop": (7, "running the kernel"),
    "hoard": (4, "of memory"),
    "reserve": (4, "of memory"),
    "flood": (7, "more more"),
    "overrun": (5, "outside y"),
    "far_overrun": (4, "byte 20000 of y"),
    "spoil": (4, "read-only"),
    "nothing": (5, "y[0] is unwritten"),
    "wrong": (5, "y[37]"),
}


def script(text: str) -> Path:
    path = Path("compiler").resolve()
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_every_way_to_fail_is_a_record_and_the_best_correct_config_wins() -> None:
    modes = ["slow", "fast", "chatter", *VERDICTS]
    task = kernel(UNRULY, modes, [array("y", "output"), array("x")], reference="y[i] = 2 * x[i]")
    by_mode = tune_all(task, "--run-timeout", "1500ms")
    assert errors(by_mode) == {mode: VERDICTS.get(mode, (0,))[0] for mode in modes}
    for mode, (_, words) in VERDICTS.items():
        assert by_mode[mode]["blame"] == "config"
        assert words in by_mode[mode]["message"], mode
    assert report("best", LOG)["tasks"][0]["config"] == {"MODE": "fast"}


def test_integers_are_exact_and_float64_is_compared_as_such() -> None:
    source = """void k(long long* n, double* d, long long big, double third) {
      for (int i = 0; i < 100; ++i) {
        if (MODE != 1 || i > 0) n[i] = i == 0 ? -1 : big + (MODE == 2);
        d[i] = MODE == 3 ? (float)third : third + (MODE == 4) * 1e-15;
      }
    }"""
    scalars = [{"dtype": "int64", "value": 2**60}, {"dtype": "float64", "value": 1 / 3}]
    arguments = [array("n", "output", "int64"), array("d", "output", "float64"), *scalars]
    by_mode = tune_all(kernel(source, [0, 1, 2, 3, 4], arguments))
    assert errors(by_mode) == {0: 0, 1: 5, 2: 5, 3: 5, 4: 0}
    assert "n[0] is unwritten" in by_mode[1]["message"]


def test_each_call_finds_its_inout_restored_its_denormals_and_its_cores() -> None:
    source = f"""
    #include <omp.h>
    #include <stdlib.h>
    void k(float* y) {{
      volatile float tiny = 1e-40f;
      if (y[5] != 5 || tiny * 2 == 0 || omp_get_num_procs() != {len(os.sched_getaffinity(0))}) abort();
      #pragma omp parallel for schedule(static, MODE)
      for (int i = 0; i < 100; ++i) y[i] += 1;
    }}"""
    task = kernel(source, [1, 2, 5], [array("y", "inout", value="i")], options=["-fopenmp"])
    assert errors(tune_all({**task, "reference": "y[i] = y[i] + 1"})) == {1: 0, 2: 0, 5: 0}


@pytest.mark.parametrize("dtype", ["float32", "uint32"])
def test_a_default_that_leaves_an_element_unwritten_is_not_compared_with(dtype: str) -> None:
    source = "void k(void* y) { for (int i = 0; i < 99 + MODE; ++i) ((int*)y)[i] = 0; }"
    by_mode = tune_all(kernel(source, [0, 1], [array("y", "output", dtype)]))
    assert errors(by_mode) == {0: 5, 1: 0}
    assert "y[99] is unwritten" in by_mode[0]["message"]


def test_a_missing_or_broken_compiler_blames_no_config() -> None:
    workload = write_workload(WORKLOAD, [plain_kernel()])
    for compiler in ("./absent", script("echo out of order; exit 1")):
        assert "works with --cc" in autotune("tune", workload, "--cc", compiler, status=3).stderr
    assert trials(LOG) == []


def test_a_killed_run_leaves_nothing_of_its_compiler() -> None:
    """The fixture that every test has does the checking."""
    compiler = script('touch "$TMPDIR/litter" started; sleep 1000 & wait')
    with running("tune", write_workload(WORKLOAD, [plain_kernel()]), "--cc", compiler):
        wait_until(Path("started").exists, "the compiler has started")


def test_resume_keeps_the_logs_source_and_never_runs_the_logs_compiler() -> None:
    compiler = script('touch used; exec cc "$@"')
    autotune("tune", write_workload(WORKLOAD, [plain_kernel()]), "--cc", compiler, "--trials", 1)
    assert records(LOG)[0]["options"]["cc"] == str(compiler)
    Path("used").unlink()
    Path("k.c").write_text("broken")
    said = autotune("resume", LOG, "--trials", 2).stderr
    assert "--cc" in said
    assert "k.c: it differs" in said
    assert not Path("used").exists()
    assert len(trials(LOG)) == 3
    check_log(LOG)


def test_resume_knows_a_gzipped_source_for_the_logs_copy() -> None:
    workload, source = write_workload(WORKLOAD, [plain_kernel()]), Path("k.c")
    source.write_bytes(gzip.compress(source.read_bytes()))
    autotune("tune", workload, "--trials", 1)
    assert "it differs" not in autotune("resume", LOG, "--trials", 1).stderr
    source.write_bytes(source.read_bytes()[:-20])
    assert "k.c: it differs" in autotune("resume", LOG, "--trials", 1).stderr


def test_a_gzip_file_that_is_cut_short_is_refused_unless_it_is_a_log() -> None:
    autotune("tune", write_workload(WORKLOAD, [plain_kernel()]), "--trials", 1)
    for path in (WORKLOAD, LOG):
        path.write_bytes(gzip.compress(path.read_bytes())[:-4])
    assert "k.json: the compressed data is cut short" in autotune("space", WORKLOAD, status=2).stderr
    assert [task["name"] for task in report("best", LOG)["tasks"]] == ["k"]


def test_emit_writes_a_header_for_each_kernel_beside_the_generated_ones() -> None:
    workload = write_workload(WORKLOAD, [{**plain_kernel(), "name": "../my kernel"}, SMALL_TASKS[1]])
    best = {task["name"]: task["config"] for task in report("tune", workload, "--trials", 4)["tasks"]}
    autotune("best", LOG, "--emit", "out")
    header, generated = sorted(Path("out").glob("*.h"))
    assert (header.name, generated.name) == ("___my_kernel.h", "autotune_kernels.h")
    assert f"#define MODE {best['../my kernel']['MODE']}\n" in header.read_text()


def test_only_the_version_of_the_last_run_counts() -> None:
    def tune(version: dict[str, Any], status: int = 0) -> Any:
        workload = write_workload(WORKLOAD, [version])
        return report("tune", workload, "--tuner", "grid", "--trials", 9, status=status)["tasks"][0]

    body = "{ for (int i = 0; i < 100; ++i) y[i] = i; }"
    output = [array("y", "output", "int32")]
    tune(kernel("void k(int* y) oops", [1, 2], output), status=1)
    verdict = report("analyze", LOG)["verdict"]
    assert verdict["kind"] == "task" and "Mend its source" in verdict["next_step"]

    first = tune(kernel(f"void k(int* y) {body}", [3], output))
    tune(kernel(f"void k(int y[]) {body}", [5], output))
    assert tune(kernel(f"void k(int* y) {body}", [3], output))["task"] == first["task"]
    check_log(LOG, may_fail=True)
    autotune("prune", LOG, "-o", "pruned.log")
    for log in (LOG, "pruned.log"):
        assert [task["task"] for task in report("best", log, "--emit", "out")["tasks"]] == [first["task"]]
        assert "#define MODE 3\n" in Path("out/k.h").read_text()
    assert report("analyze", LOG)["verdict"]["kind"] == "healthy"


def test_analyze_says_why_a_run_never_started() -> None:
    autotune("tune", write_workload(WORKLOAD, [plain_kernel()]), "--cc", "no-such-compiler", status=3)
    verdict = report("analyze", LOG)["verdict"]
    assert verdict["kind"] == "environment" and "no-such-compiler" in verdict["message"]


def test_a_kernel_is_refused_on_another_kind_of_target() -> None:
    assert "--target cuda" in autotune("tune", KERNELS / "conv2d.json", "--target", "cpu", status=2).stderr


def test_space_counts_a_kernels_configs() -> None:
    assert report("space", KERNELS / "conv2d.json", "--sample", 5)["tasks"][0]["grid_size"] == 10_454_400
    (matmul,) = report("space", KERNELS / "matmul.json", "--compile")["tasks"]
    assert (matmul["grid_size"], matmul["members"]) == (72, 63)


@needs_toolkit
def test_the_convolution_compiles() -> None:
    """A call takes the stand-in seconds, so it is not run."""
    (task,) = report("space", KERNELS / "conv2d.json", "--target", "cuda:h100", "--compile")["tasks"]
    assert task["problems"] == []


@pytest.mark.parametrize("name", ["matmul", "transpose", "saxpy_t1"])
def test_the_examples_tune(name: str) -> None:
    autotune("tune", KERNELS / f"{name}.json", "--trials", 2, "--log", LOG)
    assert len(trials(LOG)) == 2
    check_log(LOG)


def test_opencl_takes_options_and_refuses_what_cannot_be_launched() -> None:
    source = """__kernel void k(__global int* y, int step) {
    #if MODE == 2
      not a statement;
    #endif
      y[get_global_id(0)] += step + EXTRA;
    }"""
    arguments = [
        array("y", "inout", "int32", value="i", expected_value="i + 7"),
        {"dtype": "int32", "value": 3},
    ]
    launch = {"grid": ["100 // MODE"], "block": ["MODE if MODE != 5 else 1000000"]}
    task = kernel(source, [1, 2, 0, 5], arguments, "opencl", options=["-DEXTRA=4"], **launch)
    by_mode = tune_all(task)
    assert errors(by_mode) == {1: 0, 2: 3, 0: 1, 5: 1}
    assert "k.cl:3:" in by_mode[2]["message"]


@needs_toolkit
@pytest.mark.usefixtures("stand_in")
def test_cuda_takes_scalars_constant_memory_and_dynamic_shared_memory() -> None:
    source = """__constant__ float w[100];
    __global__ void k(float* y, const float*, float a) {
      static_assert(MODE != 2, "no such mode");
      extern __shared__ float staged[];
      staged[threadIdx.x] = a * w[threadIdx.x];
      __syncthreads();
      y[threadIdx.x] = staged[99 - threadIdx.x];
    }"""
    arguments = [array("y", "output"), array("w", constant_memory=True), {"name": "a", "value": 1.5}]
    launch = {"grid": [1], "block": [100], "shared_bytes": "1024 * MODE"}
    by_mode = tune_all(
        kernel(source, [1, 2, 60, 999], arguments, "cuda", reference="y[i] = 1.5 * w[99 - i]", **launch)
    )
    assert errors(by_mode) == {1: 0, 2: 3, 60: 0, 999: 1}
    assert "k.cu(3)" in by_mode[2]["message"]
