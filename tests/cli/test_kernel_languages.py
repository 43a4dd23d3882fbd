"""Building and launching users' kernels in each language."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import (
    autotune,
    copy_cases,
    needs_toolkit,
    records,
    report,
    trials,
    write_workload,
)
from kernels import LOG, WORKLOAD, array
from languages import COUNT, H100, LOOP, TWICE, X, Y, problems, scalar, task, tune, write


@pytest.fixture
def cases() -> None:
    copy_cases("cases/kernels")


@pytest.mark.usefixtures("cases")
@pytest.mark.parametrize("workload", ["argtype.json", "argument_type/workload.json"])
def test_case_a_float_for_an_int_is_refused(workload: str) -> None:
    said = autotune("tune", workload, "--trials", 2, "--log", LOG, status=1).stderr
    assert all(words in said for words in ('"n"', "takes int", "float32", '"dtype": "int32"'))
    assert {trial["error_no"] for trial in trials(LOG)} == {1}


@needs_toolkit
@pytest.mark.usefixtures("cases")
def test_case_argcount() -> None:
    assert (
        "takes 3 arguments, and the task gives it 1"
        in autotune("space", "argcount.json", *H100, status=1).stdout
    )
    sound = json.loads(Path("argcount.json").read_text())
    sound["arguments"] += [X, COUNT]
    (figures,) = report("space", write_workload(WORKLOAD, [sound]), *H100)["tasks"][0]["kernels"]
    assert figures["registers"] > 0 and figures["spill_bytes"] == 0 and figures["code_bytes"] > 0


@pytest.mark.usefixtures("cases")
def test_case_cold() -> None:
    """The chain is some twenty times slower from memory."""
    warm, cold = (
        report("tune", "cold.json", "--trials", 1, "--cache", cache, "--log", f"{cache}.log")["tasks"][0]
        for cache in ("warm", "cold")
    )
    assert cold["seconds"] > 3 * warm["seconds"]


@pytest.mark.usefixtures("cases")
def test_case_nolib(monkeypatch: pytest.MonkeyPatch) -> None:
    def fails_for_want_of(words: str) -> None:
        assert words in autotune("tune", "nolib/k.json", "--trials", 10, "--log", LOG, status=1).stderr
        assert {trial["blame"] for trial in trials(LOG)} == {"environment"}

    fails_for_want_of("cannot find -lhelper")
    subprocess.run(["cc", "-shared", "-fPIC", "nolib/helper.c", "-o", "libhelper.so"], check=True)
    monkeypatch.setenv("LIBRARY_PATH", os.getcwd())
    fails_for_want_of("libhelper.so: cannot open")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    autotune("tune", "nolib/k.json", "--trials", 10, "--log", LOG)
    assert trials(LOG)[-1]["error_no"] == 0


@pytest.mark.usefixtures("cases")
@pytest.mark.parametrize("compiler", ["cc", "g++", "clang"])
def test_case_cxx(compiler: str) -> None:
    autotune("tune", "cxx.json", "--trials", 5, "--cc", compiler)
    assert [trial["error_no"] for trial in trials(Path("cxx.log"))] == [0, 0, 0]


@needs_toolkit
@pytest.mark.usefixtures("cases")
@pytest.mark.parametrize("name", ["template", "mathh"])
def test_case_compiles_under_nvrtc(name: str) -> None:
    (found,) = report("space", f"{name}.json", *H100, "--sample", 3)["tasks"]
    assert [len(sample["kernels"]) for sample in found["samples"]] == [1] * found["members"]


@pytest.mark.usefixtures("cases")
def test_case_local_t1() -> None:
    autotune("tune", "local_t1.json", "--trials", 5)
    assert [trial["error_no"] for trial in trials(Path("local_t1.log"))] == [0, 0]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_c_stays_c_and_its_functions_may_be_static_inline_or_macros(compiler: str) -> None:
    sources = [
        f"static void k(float* restrict y, const float* x, int n) {LOOP} int class;",
        f"__attribute__((noinline)) inline void k(float y[], float x[static 100], unsigned long n) {LOOP}",
        f"static void f(float* y, float* x, int n) {LOOP}\n#define k(y, x, n) f(y, x, n)",
    ]
    tasks = [task(f"k{i}.c", source, [Y, X, COUNT], reference=TWICE) for i, source in enumerate(sources)]
    assert len(tune(*tasks, flags=("--cc", compiler))) == 3


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_cxx_functions_are_called_in_all_their_forms(compiler: str) -> None:
    sources = {
        "a::b::k": f"namespace a::b {{ inline void k(float (&y)[100], float* x, const int& n) {LOOP} }}",
        "k<float, MODE>": f"template <class T, int> static void k(T* y, const T* x, long n) {LOOP}",
        "deduced": f"template <class T> void deduced(T* y, const T* x, int n) {LOOP}",
        "overloaded": f"void overloaded(double*); void overloaded(float* y, float* x, int n) {LOOP}",
    }
    options = ["-std=c++17", "-Wall", "-Wextra", "-Werror"]
    tasks = [
        task(f"k{i}.cpp", source, [Y, X, COUNT], entry=entry, reference=TWICE, options=options)
        for i, (entry, source) in enumerate(sources.items())
    ]
    assert len(tune(*tasks, flags=("--cc", compiler))) == 4


def test_configs_do_not_share_the_statics_of_inline_functions() -> None:
    source = """inline int& mode() { static int value = MODE; return value; }
    void k(float* y, const float* x) { for (int i = 0; i < 100; ++i) y[i] = (2 + mode() - MODE) * x[i]; }"""
    assert len(tune(task("k.cpp", source, [Y, X], reference=TWICE, knobs={"MODE": [1, 2, 3]}))) == 3


FORTRAN_MODULE = """
module grid
  use iso_c_binding
  use factors
  implicit none
  integer, parameter :: step = MODE
contains
  subroutine shaped(y, x, n)
    real, intent(out) :: y(:, :)
    real, intent(in) :: x(:)
    integer, value :: n
    integer :: i
    if (size(y, 1) /= 25 .or. size(x) /= n .or. step /= MODE) error stop
    !$omp parallel do
    do i = 1, 4
      y(:, i) = factor * x(25 * i - 24:25 * i)
    end do
  end subroutine
  subroutine bound(y, x, a, n) bind(C, name="Bound")
    integer(c_int), value :: n
    real(c_double), value :: a
    real(c_float) :: y(n), x(n)
    y = real(a) * x
  end subroutine
end module
"""
FORTRAN_77 = """
C     The factor is in another file.
      SUBROUTINE K(Y, X, N)
      INCLUDE 'two.inc'
      REAL Y(N), X(*)
      DO 10 I = 1, N, MODE
   10 Y(I) = TWO *
     &       X(I)
      END
"""


def test_fortran_in_both_forms_with_modules_values_and_openmp() -> None:
    write("factors.f90", "module factors\n real, parameter :: factor = 2\nend module\n")
    write("old/two.inc", "      PARAMETER (TWO = 2.0)\n")
    write("grid.mod", "left by an earlier build")
    more: dict[str, Any] = {"options": ["factors.f90", "-fopenmp"]}
    rows = [{**Y, "shape": [4, 25]}, X, COUNT]
    two = {"name": "a", "dtype": "float64", "value": 2}
    found = tune(
        task(
            "a.f90",
            FORTRAN_MODULE,
            rows,
            entry="grid::shaped",
            reference="y[r, c] = 2 * x[25 * r + c]",
            **more,
        ),
        task("b.f90", FORTRAN_MODULE, [Y, X, two, COUNT], entry="Bound", reference=TWICE, **more),
        task("old/k.f", FORTRAN_77, [Y, X, COUNT], reference=TWICE),
    )
    assert len(found) == 3


def test_fortrans_errors_name_their_place_and_cause() -> None:
    plain = "subroutine k(y, x, n)\n real(8) :: y(n)\n real :: x(n)\n y = x\nend\n"
    private = f"module m\nprivate\npublic p\ncontains\n{plain}subroutine p\nend\nend\n"
    found = problems(
        task("a.f90", plain, [Y, X, COUNT]),
        task("b.f90", plain, [Y, X]),
        task("c.f90", plain, [Y, X, COUNT], entry="other"),
        task("d.f90", plain.replace("= x", "= x +"), [Y, X, COUNT]),
        task("e.f90", private, [Y, X, COUNT]),
        task("f.f90", plain.replace("(8)", ""), [Y, X, {**COUNT, "dtype": "int64"}]),
        task("g.f90", "subroutine k(y) bind(C)\n real :: y(:)\nend\n", [Y]),
        task("h.f90", "subroutine k(y)\n character(*) y\nend\n", [Y]),
    )
    assert (
        'an array of real(kind=8), and the task gives an array of float32; give it "dtype": "float64"'
        in found[0]
    )
    assert "takes 3 arguments, and the task gives it 2" in found[1]
    assert "no procedure other" in found[2] and found[2].endswith(": k")
    assert "d.f90:4:" in found[3].splitlines()[0] and "Error:" in found[3].splitlines()[0]
    assert "make it public" in found[4]
    assert "takes integer(kind=4), and the task gives a scalar of int64" in found[5]
    assert "assumed shape under bind(C), which a task cannot give" in found[6]
    assert "character, which a task cannot give" in found[7]


def test_a_missing_compiler_is_named_with_its_package(monkeypatch: pytest.MonkeyPatch) -> None:
    Path("bin").mkdir()
    for tool in ("cc", "as", "ld"):
        Path("bin", tool).symlink_to(str(shutil.which(tool)))
    monkeypatch.setenv("PATH", str(Path("bin").resolve()))
    for file, package in (("k.f90", "gfortran"), ("k.cpp", "g++")):
        workload = write_workload(WORKLOAD, [task(file, "", [Y])])
        assert f"install the package {package}" in autotune("tune", workload, status=3).stderr


@needs_toolkit
def test_nvrtc_has_the_usual_headers_and_takes_nvccs_options() -> None:
    stems = ["math", "stdint", "stdio", "stdlib", "stddef", "float", "limits", "assert", "string"]
    headers = [*(f"{stem}.h" for stem in stems), *(f"c{stem}" for stem in stems)]
    headers += ["time.h", "ctime", "sys/time.h", "sys/types.h", "unistd.h", "iostream"]
    headers += ["cuda.h", "cuda_runtime.h", "cuda_fp16.h", "cuda/std/cstdint", "limits", "algorithm", "own.h"]
    write("inc/own.h", "constexpr int own() { return 1; }")
    source = "".join(f"#include <{header}>\n" for header in headers)
    source += """struct pair { int a, b; };
    __global__ void k(half* y, std::uint64_t n) {
      static_assert(INT_MAX == INT32_MAX && sizeof(std::size_t) == 8 && FLT_EPSILON == 0x1p-23f);
      assert(y != NULL && std::max(1, 2) < std::numeric_limits<int>::max());
      std::memset(y, 0, offsetof(pair, b));
      y[0] = std::isnan(NAN) + std::sqrt(M_PI) + fminf(INFINITY, FLT_MAX) + UINT64_C(1) + own();
      if (n == 0) printf("none");
    }"""
    options = ["-O3", "-I", "inc", "-std=c++17", "-arch=sm_70", "-Xcompiler", "-fPIC", "-Xptxas", "-O2,-v"]
    options += ["-maxrregcount", "64", "--use_fast_math", "-lineinfo", "--expt-relaxed-constexpr", "-lcudart"]
    arguments = [array("y", "output", "float16"), scalar("uint64", 1)]
    assert problems(task("k.cu", source, arguments, options=options), flags=H100, status=0) == [""]


@needs_toolkit
def test_a_compilers_message_keeps_its_lines_and_starts_with_the_error() -> None:
    source = "__device__ void f() { int unused; }\n__global__ void k(float* y) {\n y[0] = nothing; }"
    said = autotune("space", write_workload(WORKLOAD, [task("k.cu", source, [Y])]), *H100, status=1).stdout
    assert 'NVRTC refused the kernel: k.cu(3): error: identifier "nothing" is undefined\n' in said
    assert "\\x0a" not in said


@needs_toolkit
@pytest.mark.usefixtures("stand_in")
def test_a_constant_symbol_that_does_not_exist_is_named() -> None:
    source = (
        "__constant__ float w[100]; __global__ void k(float* y, float*, float*) { y[threadIdx.x] = w[0]; }"
    )
    arguments = [Y, array("w", constant_memory=True), array("typo", constant_memory=True)]
    workload = write_workload(WORKLOAD, [task("k.cu", source, arguments)])
    for said in (autotune("space", workload, *H100).stdout, autotune("tune", workload, "--trials", 1).stderr):
        assert "no __constant__ typo" in said
        assert "__constant__ w" not in said


TWO_PASSES = {
    ".c": """void parts(float* part, const float* x) {
      for (int p = 0; p < MODE; ++p) { part[p] = 0; for (int i = p; i < 100; i += MODE) part[p] += x[i]; }
    }
    void total(float* y, const float* part) { *y = 0; for (int p = 0; p < MODE; ++p) *y += part[p]; }""",
    ".f90": """subroutine parts(part, x)
      real :: part(MODE), x(MODE, 100 / MODE)
      part = sum(x, 2)
    end
    subroutine total(y, part)
      real :: y, part(MODE)
      y = sum(part)
    end""",
    ".cl": """typedef float real;
    __kernel void parts(__global real* part, __global const real* x, __local real* staged) {
      staged[get_local_id(0)] = x[get_global_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      if (get_local_id(0) > 0) return;
      part[get_group_id(0)] = 0;
      for (int i = 0; i < 100 / MODE; ++i) part[get_group_id(0)] += staged[i];
    }
    __kernel void total(__global real* y, __global const real* part) {
      *y = 0;
      for (int p = 0; p < MODE; ++p) *y += part[p];
    }""",
    ".cu": """namespace sums {
    __global__ void parts(float* part, const float* x) {
      if (threadIdx.x == 0) part[blockIdx.x] = 0;
      __syncthreads();
      atomicAdd(part + blockIdx.x, x[blockIdx.x * blockDim.x + threadIdx.x]);
    }
    template <int COUNT> __global__ void total(float* y, const float* part) {
      *y = 0;
      for (int p = 0; p < COUNT; ++p) *y += part[p];
    }
    }""",
}


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize("suffix", [".c", ".f90", ".cl", pytest.param(".cu", marks=needs_toolkit)])
def test_several_launches_are_one_trial(suffix: str) -> None:
    arguments = [{**Y, "shape": [1]}, X, {"name": "part", "role": "scratch", "shape": ["MODE"]}]
    first: dict[str, Any] = {"entry": "parts", "arguments": ["part", "x"]}
    second: dict[str, Any] = {"entry": "total", "arguments": ["y", "part"]}
    if suffix in (".cl", ".cu"):
        first |= {"grid": ["MODE"], "block": ["100 // MODE"]}
        second |= {"grid": [1], "block": [1]}
    if suffix == ".cl":
        arguments.append({"name": "staged", "role": "local", "shape": ["100 // MODE"]})
        first["arguments"].append("staged")
    if suffix == ".cu":
        first["entry"], second["entry"] = "sums::parts", "sums::total<MODE>"
    more = {"knobs": {"MODE": [2, 5]}, "launches": [first, second], "reference": "y[j] += x[i]"}
    assert len(tune(task(f"k{suffix}", TWO_PASSES[suffix], arguments, **more))) == 2
    line = 1 + [record["type"] for record in records(LOG)].index("trial")
    assert report("replay", LOG, "--line", line)["fresh"]["error_no"] == 0


def test_local_memory_that_does_not_fit_fails_only_its_config() -> None:
    source = "__kernel void k(__global float* y, __local float* t) { y[get_global_id(0)] = t[0] = 1; }"
    arguments = [Y, {"name": "t", "role": "local", "shape": ["MODE"]}]
    workload = write_workload(WORKLOAD, [task("k.cl", source, arguments, knobs={"MODE": [1, 1 << 26]})])
    autotune("tune", workload, "--trials", 2)
    small, large = trials(LOG)
    assert (small["error_no"], large["error_no"]) == (0, 1)
    assert "bytes of shared memory" in large["message"]


def test_replay_compares_with_the_config_that_the_run_compared_with() -> None:
    source = """void k(int* y) {
      _Static_assert(MODE != 0, "");
      for (int i = 0; i < 100; ++i) y[i] = MODE == 2;
    }"""
    fields = task("k.c", source, [array("y", "output", "int32")], knobs={"MODE": [0, 1, 2]})
    autotune("tune", write_workload(WORKLOAD, [fields]), "--tuner", "grid", "--trials", 3)
    line = 1 + [record.get("error_no") for record in records(LOG)].index(5)
    assert report("replay", LOG, "--line", line, status=1)["fresh"]["error_no"] == 5


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_cxx_may_be_old_or_have_default_arguments(compiler: str) -> None:
    defaulted = "void k(float* y, const float* x, int n = 100) " + LOOP
    old = ["-std=c++98", "-pedantic", "-Wall", "-Werror"]
    found = tune(
        task("a.cpp", defaulted, [Y, X], reference=TWICE),
        task("b.cpp", f"static {defaulted}", [Y, X, COUNT], reference=TWICE, options=old),
        task("c.cpp", f"void k(char*); {defaulted}", [Y, X, COUNT], reference=TWICE, options=old),
        flags=("--cc", compiler),
    )
    assert len(found) == 3


def test_fortrans_comments_are_nothing_to_the_preprocessor() -> None:
    free = """module m
      private
      public k
      interface k
        module procedure k4
      end interface
    contains
      subroutine k4(y, x) ! it's for data/*.bin
        real :: y(100), x(100) ! in C:\\
        y = len('!/*') * x - MODE * x ! and for */ too
      end subroutine
    end module"""
    fixed = FORTRAN_77.replace("another file.", "old/*.inc")
    write("two.inc", "      PARAMETER (TWO = 2.0)\n")
    specific = task("a.f90", free, [Y, X], entry="m::k4", reference=TWICE)
    assert len(tune(specific, task("b.f", fixed, [Y, X, COUNT], reference=TWICE))) == 2
    assert "not a generic interface. It has: m::k4" in problems({**specific, "entry": "m::k"})[0]


def test_a_link_error_names_the_users_file() -> None:
    found = problems(
        task("a.c", "void absent(void);\nvoid k(float* y) { absent(); *y = 1; }", [Y]),
        task("b.f90", "subroutine k(y)\n real y(100)\n call absent\n y = 1\nend\n", [Y]),
    )
    assert "a.c:2: undefined reference" in found[0].splitlines()[0]
    assert "b.f90:3: undefined reference" in found[1].splitlines()[0]


@needs_toolkit
def test_cudas_mistakes_are_told_in_the_users_terms() -> None:
    plain = "__global__ void k(float* y) { *y = uint(1) + ushort(1); }"
    found = problems(
        task("a.cu", "template <class T> __global__ void k(T* y) {}", [Y]),
        task("b.cu", plain + " __global__ void k(double*) {}", [Y]),
        task("c.cu", plain, [Y], entry="typo"),
        task("d.cu", plain, [Y]),
        flags=H100,
    )
    assert all("the entry k does not name one kernel" in message for message in found[:2])
    assert '"typo" is undefined' in found[2] and found[3] == ""
    source = "__constant__ float w[16]; __global__ void k(float* y, float*) { *y = w[threadIdx.x]; }"
    workload = write_workload(WORKLOAD, [task("k.cu", source, [Y, array("w", constant_memory=True)])])
    assert (
        "400 bytes, but the code's __constant__ w holds only 64"
        in autotune("space", workload, *H100, status=1).stdout
    )
