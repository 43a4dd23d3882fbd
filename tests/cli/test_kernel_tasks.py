"""How a user describes a kernel: sizes, options, launches, macros, formulas, T1 files, and the warnings."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import autotune, check_log, copy_cases, needs_toolkit, records, report, trials, write_workload
from kernels import LOG, WORKLOAD, array, errors, kernel, tune_all
from random_formulas import formulas_with_values

TWICE = "void k(float* y, const float* x) { for (int i = 0; i < N; ++i) y[i] = 2 * x[i]; }"
SIZED = [array("y", "output", shape=["N"]), array("x", shape=["N"])]


def said(*arguments: object) -> str:
    result = autotune(*arguments)
    return result.stdout + result.stderr


def configs(log: str | Path) -> list[Any]:
    assert {trial["error_no"] for trial in trials(Path(log))} == {0}
    return [trial["config"] for trial in trials(Path(log))]


def test_case_fallback() -> None:
    copy_cases("cases/kernels")
    assert "REPEAT is redefined by the source at fallback.cl:4" in said(
        "tune", "fallback.json", "--trials", 3
    )
    assert "redefined" not in said("space", "fallback_t1.json")


def test_case_default_t1() -> None:
    copy_cases("cases/kernels")
    assert 'breaks the condition "REPEAT > 20"' in said("space", "default_t1.json")
    autotune("tune", "default_t1.json", "--trials", 1)
    assert configs("default_t1.log") == [{"block_size_x": 64, "REPEAT": 200}]


def test_case_unusedknob() -> None:
    copy_cases("cases/kernels")
    text = said("tune", "unusedknob.json", "--trials", 10)
    assert "LAENS has no effect: it is in no source file" in text
    assert "did you mean LANES?" in text


def test_case_twotemplates_as_a_workload() -> None:
    copy_cases("cases/kernels")
    message = autotune("tune", "twotemplates.jsonl", "--trials", 1, status=2).stderr
    assert all(word in message for word in ("AutoTVM's log", "autotune resume", "autotune extract"))


def test_case_local_t1() -> None:
    copy_cases("cases/kernels")
    autotune("tune", "local_t1.json", "--trials", 5)
    assert sorted(config["GROUP"] for config in configs("local_t1.log")) == [16, 64]


@needs_toolkit
def test_case_template() -> None:
    copy_cases("cases/kernels")
    autotune("space", "template.json", "--target", "cuda:h100", "--compile")


def test_case_float_knob() -> None:
    copy_cases("cases/kernels/float_knob")
    autotune("tune", "workload.json", "--trials", 1)
    autotune("resume", "workload.log", "--trials", 10)
    assert sorted(repr(config["SCALE"]) for config in configs("workload.log")) == ["0.5", "2.0", "4.0"]


def test_case_membership() -> None:
    copy_cases("cases/kernels/membership")
    autotune("tune", "workload.json", "--trials", 10)
    assert sorted(config["TILE"] for config in configs("workload.log")) == [16, 32]


@pytest.mark.parametrize(
    ("text", "what", "command"),
    [
        (
            '{"i": [["[\\"matmul\\", 8]", "llvm"], [[], []]],'
            ' "r": [[0.001], 0, 1.0, 1700000000], "v": "v0.6"}\n',
            "auto_scheduler's log",
            "tune the model itself",
        ),
        (
            '{"schema_version": "1.0.0", "results": [{"configuration": {"A": 1},'
            ' "times": {"runtimes": [2.0]},'
            ' "invalidity": "correct", "correctness": 1}]}',
            "a T4 results file",
            "autotune best",
        ),
        (
            '{"device_name": "A100", "kernel_name": "k", "tune_params_keys": ["A"],'
            ' "tune_params": {"A": [1, 2]},\n'
            '"cache": {\n"1": {"A": 1, "time": 2.0},\n',
            "Kernel Tuner's cache file",
            "--learn-from",
        ),
    ],
)
def test_another_tuners_results_are_named(text: str, what: str, command: str) -> None:
    Path("theirs.json").write_text(text)
    message = autotune("tune", "theirs.json", "--trials", 1, status=2).stderr
    assert f"this is {what}, not a workload" in message
    assert command in message


def test_each_size_is_a_task_and_a_new_one_keeps_the_others_records() -> None:
    source = "void k(float* y, const float* x) { for (volatile int i = 0; i < N; i += MODE)"
    source += " for (int j = i; j < i + MODE; ++j) y[j] = x[j] / N; }"
    task = kernel(source, [8, 32], SIZED, constraints=["MODE <= N"], reference="y[i] = x[i] / N")
    autotune("tune", write_workload(WORKLOAD, [task | {"sizes": [{"N": 8}, {"N": 64}]}]), "--trials", 10)
    assert len(configs(LOG)) == 3
    write_workload(WORKLOAD, [task | {"sizes": [{"N": 8}, {"N": 32}, {"N": 64}]}])
    autotune("tune", WORKLOAD, "--trials", 10, "--task", "k")
    autotune("resume", LOG, "--trials", 10)
    assert len(configs(LOG)) == 5
    assert {task["name"] for task in report("best", LOG)["tasks"]} == {"k[N=8]", "k[N=32]", "k[N=64]"}
    check_log(LOG)


def test_fixed_form_fortran_keeps_its_own_name_for_a_size() -> None:
    lines = ["SUBROUTINE K(Y,X,\n     1N)", "DIMENSION Y(N),X(N)", "Y = 2 * X + 0 * MODE", "END"]
    Path("k.f").write_text("C     N = 4\n" + "".join(f"      {line}\n" for line in lines))
    arguments = [*SIZED, {"name": "n", "dtype": "int32", "value": "N"}]
    task = kernel("", [0], arguments, sizes=[{"N": 64}], reference="y[i] = 2 * x[i]") | {"source": "k.f"}
    assert errors(tune_all(task)) == {0: 0}
    assert "the size N" not in said("space", WORKLOAD)


@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (
            "int half(int N);\n#ifndef N\n#define N 8\n#endif\n",
            "the size N is a macro, so if the code declares",
        ),
        ("template <int N> void inner();\n", "the size N is no macro, as k.c:1 declares that name"),
    ],
)
def test_a_name_that_is_both_a_size_and_a_parameter_fails_with_the_cure(start: str, advice: str) -> None:
    task = kernel(start + TWICE, [0], SIZED, sizes=[{"N": 64}]) | {"language": "c++"}
    result = autotune("tune", write_workload(WORKLOAD, [task]), "--trials", 1, status=1)
    assert advice in result.stdout + result.stderr


def test_a_kernel_with_no_knobs_is_timed_once_for_each_size() -> None:
    task = kernel(TWICE, [], SIZED, sizes=[{"N": 8}, {"N": 64}], reference="y[i] = 2 * x[i]")
    del task["knobs"]
    autotune("space", write_workload(WORKLOAD, [task]))
    for tuner in ("xgb", "ga", "grid", "random"):
        autotune("tune", WORKLOAD, "--trials", 10, "--tuner", tuner, "--log", f"{tuner}.log")
        assert configs(f"{tuner}.log") == [{}, {}]
    autotune("analyze", "grid.log")
    autotune("best", "grid.log", "--emit", "out")
    check_log(Path("grid.log"))


def test_options_take_knobs_and_their_paths_start_at_the_workload() -> None:
    Path("project/inc").mkdir(parents=True)
    Path("project/src").mkdir()
    Path("project/inc/two.h").write_text("#define TWO 2\n")
    source = "#include <two.h>\nvoid k(int* y) { for (int i = 0; i < 100; ++i) y[i] = TWO * HALF * REST; }"
    modes = ["-O1 -DREST=3", "-O2 -DREST=3", "-O2 -DREST=4"]
    task = kernel(source, modes, [array("y", "output", "int32", expected_value=42)], sizes=[{"N": 7}])
    Path("k.c").rename("project/src/k.c")
    task |= {"source": "src/k.c", "options": ["-I inc", "{MODE}", "", "-DHALF={N}"]}
    autotune("tune", write_workload(Path("project/k.json"), [task]), "--trials", 1, "--log", LOG)
    autotune("resume", LOG, "--trials", 10)
    failed = [trial["config"]["MODE"] for trial in trials(LOG) if trial["error_no"] != 0]
    assert failed == ["-O2 -DREST=4"]


def test_launches_a_reference_kernel_and_a_check_travel_in_the_log() -> None:
    source = """namespace sums {
      template <int P> void parts(float* part, const float* x) {
        for (int p = 0; p < P; ++p) part[p] = 0;
        for (int i = 0; i < 100; ++i) part[i % P] += x[i];
      } }
      void finish(float* y, const float* part) {
        *y = 0; for (int p = 0; p < MODE && p < 4; ++p) *y += part[p]; }"""
    Path("truth.c").write_text(
        "void plain(float* y, const float* x) { *y = 0; for (int i = 0; i < 100; ++i) *y += x[i]; }\n"
        "int is_odd(const float* y) { return *y != *y; }"
    )
    arguments = [array("y", "output", shape=[1]), array("x"), array("part", "scratch", shape=["MODE"])]
    task = kernel(source, [2, 4, 5], arguments) | {"language": "c++"}
    del task["entry"]
    task["launches"] = [
        {"entry": "sums::parts<MODE>", "arguments": ["part", "x"]},
        {"entry": "finish", "arguments": ["y", "part"]},
    ]
    task["reference"] = {"entry": "plain", "source": "truth.c", "arguments": ["y", "x"]}
    task["check"] = {"entry": "is_odd", "source": "truth.c", "arguments": ["y"]}
    autotune("tune", write_workload(WORKLOAD, [task]), "--trials", 1)
    for name in ("k.c", "truth.c"):
        Path(name).unlink()
    autotune("resume", LOG, "--trials", 10)
    assert {trial["config"]["MODE"]: trial["error_no"] for trial in trials(LOG)} == {2: 0, 4: 0, 5: 5}
    check_log(LOG, may_fail=True)


def test_kernel_tuners_macros_follow_the_launch() -> None:
    source = """__kernel void k(__global int* y) {
      const int block_size_y = 7;
      y[get_global_id(0)] = block_size_x * grid_size_x * grid_size_z + block_size_y; }"""
    result = array("y", "output", "int32", expected_value=107)
    task = kernel(source, [4, 10], [result], "opencl", grid=["100 // MODE"], block=["MODE"])
    assert errors(tune_all(task)) == {4: 0, 10: 0}


def test_a_reference_is_as_exact_as_its_result() -> None:
    source = """void k(long* y, double* z, const long* x) {
      for (int i = 0; i < 100; ++i) y[i] = 3 * x[i] + (MODE == 1),
        z[i] = x[i] / (MODE == 2 ? 3.00000003 : 3.0); }"""
    arguments = [array("y", "output", "int64"), array("z", "output", "float64")]
    arguments.append(array("x", dtype="int64", value="2**40 + i"))
    task = kernel(source, [0, 1, 2], arguments, reference=["y[i] = 3 * x[i]", "z[i] = x[i] / 3"])
    assert errors(tune_all(task)) == {0: 0, 1: 5, 2: 5}


@needs_toolkit
def test_a_t1_symbol_is_copied_and_not_passed(stand_in: pytest.MonkeyPatch) -> None:
    Path("k.cu").write_text(
        "__constant__ float gain;\n"
        'extern "C" __global__ void k(float* y) { y[threadIdx.x] = gain * (1 / F); }'
    )
    symbol = {"Name": "gain", "Type": "float", "MemoryType": "Symbol", "FillValue": 6}
    result = {"Name": "y", "Type": "float", "MemoryType": "Vector", "Size": 32, "FillValue": 0}
    specification = {
        "Language": "CUDA",
        "KernelName": "k",
        "KernelFile": "k.cu",
        "Arguments": [symbol, result],
    }
    specification |= {"GlobalSize": {"X": 1}, "LocalSize": {"X": 32}}
    specification["ReferenceArguments"] = [{"TargetName": "y", "FillType": "Constant", "FillValue": 3}]
    space = {"TuningParameters": [{"Name": "F", "Type": "float", "Values": "[2]"}]}
    WORKLOAD.write_text(json.dumps({"ConfigurationSpace": space, "KernelSpecification": specification}))
    autotune("tune", WORKLOAD, "--trials", 1)
    assert configs(LOG) == [{"F": 2.0}]
    assert records(LOG)[0]["workload"]["tasks"][0]["launches"][0]["arguments"] == ["y"]


def test_random_formulas_mean_what_they_do_in_python() -> None:
    """As a knob's values, and as a constraint that has been rewritten in its regular spelling."""
    batches = [formulas_with_values(seed, 250) for seed in range(8)]
    tasks = []
    for batch in batches:
        knobs = {f"F{number}": f"[{text}]" for number, (text, _) in enumerate(batch)}
        constraints = [f"({text}) == F{number}" for number, (text, _) in enumerate(batch)]
        task = kernel("#include <any.h>", [], [array("y", "output")], constraints=constraints)
        tasks.append(task | {"name": f"k{len(tasks)}", "knobs": knobs})
    found = report("space", write_workload(WORKLOAD, tasks))["tasks"]
    for batch, task in zip(batches, found, strict=True):
        for (text, value), values in zip(batch, task["knobs"].values(), strict=True):
            assert (type(values[0]), values[0]) == (type(value), value), text
