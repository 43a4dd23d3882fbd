"""How a user's kernel is known to be right: references, checks, sums, tolerances and dissent."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from harness import SERVE, autotune, check_log, needs_toolkit, report, shared, trials, write_workload
from kernels import LOG, WORKLOAD, array, errors, kernel, tune_all

REMOTE = ("--device", f"exec:exec {SERVE}")
Y_AND_X = [array("y", "output"), array("x")]

# The default is wrong, so only a real reference or check lets the right config win.
DOUBLE = (
    "void k(float* y, const float* x) { for (int i = 0; i < 100; ++i) y[i] = (2 + (i == MODE)) * x[i]; }\n"
)
DOUBLE_IN_OPENCL = """__kernel void k(__global float* y, __global const float* x) {
  int i = get_global_id(0);
  y[i] = (2 + (i == MODE)) * x[i];
}
__kernel void plain(__global float* y, __global const float* x) {
  y[get_global_id(0)] = 2 * x[get_global_id(0)];
}
"""
PLAIN = "void plain(float* y, const float* x) { for (int i = 0; i < 100; ++i) y[i] = 2 * x[i]; }\n"
PLAIN_IN_FORTRAN = """subroutine plain(y, x)
  real :: y(100), x(100)
  y = 2 * x
end subroutine
"""
VERIFY = """#include <math.h>
#include <stdio.h>
int verify(const float* y, const float* x) {
  for (int i = 0; i < 100; ++i)
    if (fabsf(y[i] - 2 * x[i]) > 1e-6f) return printf("element %d is off\\n", i);
  return 0;
}
"""


@pytest.fixture
def cases() -> None:
    shutil.copytree(shared("cases/kernels"), ".", dirs_exist_ok=True, copy_function=shutil.copyfile)


def outcomes(log: str) -> list[int]:
    return [trial["error_no"] for trial in trials(Path(log))]


def amended(case: str, argument: int, **fields: object) -> Path:
    task = json.loads(Path(f"{case}.json").read_text())
    task["arguments"][argument].update(fields)
    return write_workload(Path("amended.json"), [task])


def function(name: str, source: str, entry: str, **more: object) -> dict[str, Any]:
    Path(name).write_text(source)
    return {"source": name, "entry": entry, **more}


def in_opencl(**more: object) -> dict[str, Any]:
    return kernel(DOUBLE_IN_OPENCL, [7, -1], Y_AND_X, "opencl", grid=[10], block=[10], **more)


@pytest.mark.usefixtures("cases")
def test_the_first_config_that_runs_is_what_the_others_are_compared_with() -> None:
    autotune("tune", "baddefault.json", "--trials", 10)
    assert outcomes("baddefault.log") == [2, 0, 0, 0]


def test_a_message_names_the_config_that_it_compares_with_even_after_a_resume() -> None:
    source = "void k(int* y) { for (int i = 0; i < 99 + (MODE > 0); ++i) y[i] = 1 + (MODE == 3); }"
    workload = write_workload(WORKLOAD, [kernel(source, [0, 1, 3], [array("y", "output", "int32")])])
    autotune("tune", workload, "--tuner", "grid", "--trials", 2)
    autotune("resume", LOG, "--trials", 1)
    unwritten, _, differing = trials(LOG)
    assert outcomes(str(LOG)) == [5, 0, 5]
    assert "y[99] is unwritten" in unwritten["message"] and "against_config" not in unwritten
    assert "y[0] is 2, expected 1, as the config MODE=1 left it" in differing["message"]


@pytest.mark.usefixtures("cases")
@pytest.mark.parametrize("first_trials", [10, 2])
def test_configs_that_differ_from_the_default_and_agree_form_one_group(first_trials: int) -> None:
    autotune("tune", "wrongdefault.json", "--trials", first_trials, status=0 if first_trials == 2 else 1)
    assert "suspect" in autotune("tune", "wrongdefault.json", "--trials", 10, status=1).stdout
    _, *others = trials(Path("wrongdefault.log"))
    assert [trial["agrees_with"] for trial in others] == [others[0]["config"]] * 7
    assert all("as the default config left it" in trial["message"] for trial in others)


def test_only_whole_and_steady_outputs_join_a_group() -> None:
    source = """#include <time.h>
    enum { right, also_right, zeros, also_zeros, other, unsteady, gap, also_gap };
    void k(int* y) {
      struct timespec now;
      clock_gettime(CLOCK_MONOTONIC, &now);
      static const volatile int mode = MODE;
      for (int i = 0; i < (mode >= gap ? 99 : 100); ++i)
        y[i] = mode <= also_right ? i : mode == other ? -i : mode == unsteady ? now.tv_nsec : 0;
    }"""
    modes = ["right", "also_right", "zeros", "also_zeros", "other", "unsteady", "gap", "also_gap"]
    by_mode = tune_all(kernel(source, modes, [array("y", "output", "int32")]))
    groups = {mode: trial["agrees_with"]["MODE"] for mode, trial in by_mode.items() if "agrees_with" in trial}
    first = groups["zeros"]
    assert groups == {"zeros": first, "also_zeros": first, "other": "other"} and "zeros" in first
    assert "all zeros" in by_mode["zeros"]["message"]


def test_a_first_config_that_does_nothing_is_pointed_out() -> None:
    task = kernel("void k(float* y) { y[0] += MODE; }", [0, 1], [array("y", "inout")])
    assert "a config that does nothing would pass" in tune_all(task)[0]["warning"]


def test_a_config_that_disagrees_with_itself_is_not_compared_with() -> None:
    source = "void k(float* y) { static int calls; for (int i = 0; i < 100; ++i) y[i] = 1 + MODE * ++calls; }"
    assert errors(tune_all(kernel(source, [0, 1], [array("y", "output")], default={"MODE": 1}))) == {
        1: 5,
        0: 0,
    }


@pytest.mark.usefixtures("cases")
def test_a_work_array_is_named_and_can_be_left_unchecked() -> None:
    autotune("tune", "scratch.json", "--trials", 10)
    messages = [trial["message"] for trial in trials(Path("scratch.log"))[1:]]
    assert len(messages) == 3
    assert all('if work is only working memory, give it "role": "scratch"' in each for each in messages)
    autotune("tune", amended("scratch", 2, role="scratch", shape=["CHUNK"]), "--trials", 10)
    assert outcomes("amended.log") == [0] * 4


def test_scratch_holds_poison_or_else_its_fill_at_every_call() -> None:
    source = """#include <stdlib.h>
    void k(float* y, float* work, int* counter) {
      if (counter[0]++ != 0) abort();
      for (int i = 0; i < 100; ++i) {
        if (MODE == 0) work[i] = i;
        y[i] = work[i];
      }
    }"""
    arguments = [
        array("y", "output", expected_value="i"),
        array("work", "scratch"),
        array("counter", "scratch", "int32", value=0),
    ]
    assert errors(tune_all(kernel(source, [0, 1], arguments))) == {0: 0, 1: 5}


@pytest.mark.usefixtures("cases")
def test_partial_sums_are_compared_by_their_total() -> None:
    autotune("tune", "partial.json", "--trials", 10)
    assert all('"check": "sum"' in trial["message"] for trial in trials(Path("partial.log"))[1:])
    autotune("tune", amended("partial", 0, check="sum"), "--trials", 10)
    assert outcomes("amended.log") == [0] * 6


@pytest.mark.usefixtures("cases")
def test_a_result_whose_size_varies_needs_a_sum_or_a_check() -> None:
    assert '"check": "sum"' in autotune("tune", "shapeknob.json", "--trials", 5, status=1).stderr
    assert outcomes("shapeknob.log") == []
    autotune("tune", amended("shapeknob", 0, check="sum"), "--trials", 5)
    assert outcomes("amended.log") == [0] * 3
    check_log(Path("amended.log"))


@pytest.mark.parametrize("dtype, c_type", [("float32", "float"), ("int32", "int")])
def test_a_wrong_sum_is_found_by_a_reference_that_leaves_only_the_total(dtype: str, c_type: str) -> None:
    source = f"""void k({c_type}* y, const {c_type}* x) {{
      for (int p = 0; p < MODE; ++p) y[p] = 0;
      for (int i = 0; i < 100 / MODE * MODE; ++i) y[i % MODE] += x[i];
    }}
    void total({c_type}* y, const {c_type}* x) {{ for (int i = 0; i < 100; ++i) y[0] += x[i]; }}"""
    arguments = [
        array("y", "output", dtype, shape=["MODE"], check="sum"),
        array("x", dtype=dtype, low=1, high=9),
    ]
    by_mode = tune_all(kernel(source, [3, 4, 20], arguments, reference={"entry": "total"}))
    assert errors(by_mode) == {3: 5, 4: 0, 20: 0}
    assert by_mode[3]["message"].startswith("the sum of y is")


@pytest.mark.parametrize(
    "reference",
    [{"entry": "plain", "arguments": ["y", "x"]}, "y[i, j] = x[i, j]"],
    ids=["kernel", "notation"],
)
def test_a_reference_and_a_formula_follow_shapes_that_vary(reference: object) -> None:
    source = """void k(float* y, int* places, const float* x) {
      for (int i = 0; i < 100; ++i) y[i] = x[i / 10 * (MODE == 13 ? 10 : MODE) + i % 10];
      for (int i = 0; i < MODE; ++i) places[i] = i;
    }
    void plain(float* y, const float (*x)[MODE]) {
      for (int i = 0; i < 100; ++i) y[i] = x[i / 10][i % 10];
    }"""
    arguments = [
        array("y", "output", shape=[10, 10]),
        array("places", "output", "int32", shape=["MODE"], expected_value="i"),
        array("x", shape=[10, "MODE"]),
    ]
    task = kernel(source, [10, 13, 16], arguments, reference=reference)
    if isinstance(reference, str):
        workload = write_workload(WORKLOAD, [task])
        said = autotune("tune", workload, "--trials", 5, "--log", "first.log", status=1).stderr
        assert "set aside" in said and '"extents"' in said
        task["extents"] = {"j": 10}
    assert errors(tune_all(task)) == {10: 0, 13: 5, 16: 0}


@pytest.mark.usefixtures("cases")
def test_one_huge_element_does_not_excuse_the_others() -> None:
    autotune("tune", "huge_element/workload.json", "--trials", 10, "--log", LOG)
    assert {trial["config"]["SKIP"]: trial["error_no"] for trial in trials(LOG)} == {0: 0, 1: 5}
    assert report("best", LOG)["tasks"][0]["config"] == {"SKIP": 0}


def test_a_sum_that_agrees_only_thanks_to_a_huge_element_is_not_suggested() -> None:
    source = """void k(float* y, const float* x) {
      for (int i = 0; i < 100; ++i) y[i] = i % 3 ? 1e30f : MODE * x[i];
    }"""
    assert "sum" not in tune_all(kernel(source, [1, 2], Y_AND_X))[2]["message"]


def test_sums_that_cancel_pass_in_any_order_and_a_lost_term_does_not() -> None:
    """Each row's terms come twice, with opposite signs, and the rows' scales span 20 decades."""
    source = """#include <math.h>
    void k(float* y, const float* x) {
      for (int row = 0; row < 100; ++row) {
        float parts[MODE] = {0};
        for (int i = 0; i < 512 / MODE * MODE; ++i) parts[i % MODE] += x[row * 512 + i];
        y[row] = 0;
        for (int p = 0; p < MODE; ++p) y[row] += parts[p];
      }
    }"""
    terms = "(1 if i % 512 < 256 else -1) * ((i % 256 + i // 512) ** 3 % 1009) / 1009 * 1.6 ** (i // 512)"
    arguments = [array("y", "output"), array("x", shape=[100, 512], value=terms)]
    assert errors(tune_all(kernel(source, [1, 2, 3, 16], arguments))) == {1: 0, 2: 0, 3: 5, 16: 0}


def test_a_config_that_drops_the_small_end_of_a_wide_range_is_wrong() -> None:
    source = """#include <math.h>
    void k(float* y, const float* x) {
      for (int i = 0; i < 100; ++i) y[i] = i < MODE ? 0 : expf(0.4f * i) * (1.5f + x[i]);
    }"""
    by_mode = tune_all(kernel(source, [0, 28], Y_AND_X))
    assert errors(by_mode) == {0: 0, 28: 5}
    assert by_mode[28]["message"].startswith("y[0] is 0,")


@pytest.mark.parametrize("pixel", ["x[j]", "7"], ids=["integers", "no input"])
def test_a_flat_image_has_the_same_spectrum_in_any_order(pixel: str) -> None:
    source = f"""#include <math.h>
    void k(float* y{", const unsigned char* x" if pixel == "x[j]" else ""}) {{
      for (int i = 0; i < 100; ++i) {{
        y[i] = MODE == 2 && i == 9 ? 0.05f : 0;
        for (int n = 0, j; j = MODE ? 99 - n : n, n < 100; ++n)
          y[i] += {pixel} * cosf(6.283185307179586 * (i * j % 100) / 100);
      }}
    }}"""
    inputs = [array("x", dtype="uint8", value=7)] if pixel == "x[j]" else []
    assert errors(tune_all(kernel(source, [0, 1, 2], [array("y", "output"), *inputs]))) == {0: 0, 1: 0, 2: 5}


def test_only_a_mismatch_within_the_rounding_of_the_largest_elements_suggests_a_tolerance() -> None:
    source = "void k(float* y) { for (int i = 0; i < 100; ++i) y[i] = i ? i + MODE : 1e7f; }"
    by_mode = tune_all(kernel(source, [0, 1, 5000], [array("y", "output")]))
    assert '"tolerance"' in by_mode[1]["message"] and '"tolerance"' not in by_mode[5000]["message"]


def test_index_notation_is_as_exact_as_float64_and_integer_results_are() -> None:
    source = """void k(double* d, long long* n, const double* x, const long long* big) {
      for (int i = 0; i < 100; ++i) {
        d[i] = MODE == 1 ? (float)(x[i] / 3) : x[i] * (1. / 3);
        n[i] = 3 * big[i] + (MODE == 2);
      }
    }"""
    results = [array("d", "output", "float64"), array("n", "output", "int64")]
    inputs = [array("x", dtype="float64"), array("big", dtype="int64", value="2 ** 40 + i")]
    task = kernel(source, [0, 1, 2], results + inputs, reference=["d[i] = x[i] / 3", "n[i] = 3 * big[i]"])
    assert errors(tune_all(task)) == {0: 0, 1: 5, 2: 5}


@pytest.mark.parametrize("flags", [(), REMOTE], ids=["local", "remote"])
def test_a_reference_kernel_overrules_the_default(flags: tuple[str, ...]) -> None:
    by_mode = tune_all(kernel(DOUBLE + PLAIN, [7, -1, 9], Y_AND_X, reference={"entry": "plain"}), *flags)
    assert errors(by_mode) == {7: 5, -1: 0, 9: 5}
    assert by_mode[7]["message"].startswith("y[7] is") and "against_config" not in by_mode[7]


def test_a_reference_kernel_runs_on_the_device_in_its_language() -> None:
    assert errors(tune_all(in_opencl(reference={"entry": "plain"}))) == {7: 5, -1: 0}


@needs_toolkit
@pytest.mark.usefixtures("stand_in")
def test_a_cuda_reference_may_be_launched_otherwise_than_the_kernel() -> None:
    source = """__constant__ float x[100];
    __global__ void k(float* y, const float*) { y[threadIdx.x] = (MODE + 1) * x[threadIdx.x]; }
    __global__ void plain(float* y, const float*) { for (int i = 0; i < 100; ++i) y[i] = 2 * x[i]; }"""
    arguments = [array("y", "output"), array("x", constant_memory=True)]
    reference = {"entry": "plain", "grid": [1], "block": [1]}
    task = kernel(source, [0, 1], arguments, "cuda", grid=[1], block=[100], reference=reference)
    assert errors(tune_all(task)) == {0: 5, 1: 0}


def test_a_remote_device_is_checked_by_fortran_and_c_on_the_host() -> None:
    reference = function("plain.f90", PLAIN_IN_FORTRAN, "plain", language="fortran")
    check = function("verify.c", VERIFY, "verify", language="c")
    assert errors(tune_all(in_opencl(reference=reference, check=check), *REMOTE)) == {7: 5, -1: 0}


def test_a_check_sees_the_first_call_and_the_timed_ones_and_never_passes_poison() -> None:
    source = """enum { wrong, right, nothing, once };
    void k(float* y, const float* x) {
      static int calls;
      if (MODE == nothing) return;
      for (int i = 0; i < 100; ++i) y[i] = 2 * x[i];
      if (MODE == wrong || (MODE == once && calls++ > 0)) y[7] += 1;
    }"""
    check = function("verify.c", VERIFY, "verify")
    by_mode = tune_all(kernel(source, ["wrong", "right", "nothing", "once"], Y_AND_X, check=check))
    assert errors(by_mode) == {"wrong": 5, "right": 0, "nothing": 5, "once": 5}
    assert by_mode["wrong"]["message"].startswith("the check verify says: element 7 is off")
    assert "y[0] is unwritten" in by_mode["nothing"]["message"]
    assert "after the timed calls" in by_mode["once"]["message"]


@pytest.mark.parametrize(
    "field, body, words",
    [
        ("check", "oops", "the check f cannot be built: cc refused the kernel: f.c:1:"),
        ("check", "return y[5000];", "the check f, given the output of MODE=-1, failed"),
        ("reference", "__builtin_trap();", "the reference f failed"),
        ("reference", "y[0] = 0; return 0;", "the reference f leaves y[1] unwritten"),
        ("check", "int fork(void); fork(); for (;;) {}", "did not end"),
    ],
)
def test_a_broken_check_or_reference_is_blamed_and_no_config_is(field: str, body: str, words: str) -> None:
    broken = function("f.c", f"int f(float* y, const float* x) {{ {body} }}", "f")
    workload = write_workload(WORKLOAD, [{**kernel(DOUBLE, [-1, -2], Y_AND_X), field: broken}])
    assert words in autotune("tune", workload, "--trials", 5, "--run-timeout", "1s", status=1).stderr
    assert trials(LOG) == []


def test_a_wrong_config_on_a_gpu_cannot_spoil_the_inputs_of_the_next() -> None:
    source = """__kernel void k(__global float* y, __global float* x) {
      int i = get_global_id(0);
      if (MODE == 1) x[i] += 1;
      y[i] = x[i];
    }"""
    arguments = [array("y", "output", check="sum"), array("x")]
    task = kernel(source, [0, 1, 2], arguments, "opencl", grid=[10], block=[10])
    assert errors(tune_all(task)) == {0: 0, 1: 5, 2: 0}
