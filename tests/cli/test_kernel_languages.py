"""Building and launching users' kernels: their languages, signatures, headers and libraries."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import (
    EXECUTABLE,
    autotune,
    check_log,
    copy_cases,
    needs_toolkit,
    records,
    report,
    trials,
    write_workload,
)
from kernels import LOG, WORKLOAD, array

H100 = ("--target", "cuda:h100", "--compile")
TWICE = "y[i] = 2 * x[i]"
Y, X = array("y", "output"), array("x")
COUNT = {"name": "n", "dtype": "int32", "value": 100}
ONE_BLOCK = {"grid": [1], "block": [100]}
LANGUAGES = {".c": "c", ".cpp": "c++", ".f90": "fortran", ".f": "fortran", ".cu": "cuda", ".cl": "opencl"}


@pytest.fixture
def cases() -> None:
    copy_cases("cases/kernels")


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def task(file: str, source: str, arguments: list[Any], **more: object) -> dict[str, Any]:
    write(file, source)
    language = LANGUAGES[Path(file).suffix]
    fields: dict[str, Any] = {"name": Path(file).stem, "op": "kernel", "language": language, "source": file}
    if "launches" not in more:
        fields |= {"entry": "k", **(ONE_BLOCK if language in ("cuda", "opencl") else {})}
    return {**fields, "knobs": {"MODE": [1]}, "arguments": arguments, **more}


def tune(*tasks: dict[str, Any], flags: tuple[str, ...] = ()) -> list[Any]:
    """All their trials, none of which may fail."""
    autotune("tune", write_workload(WORKLOAD, list(tasks)), "--tuner", "grid", "--trials", 100, *flags)
    check_log(LOG)
    return trials(LOG)


def problems(*tasks: dict[str, Any], flags: tuple[str, ...] = ("--compile",), status: int = 1) -> list[str]:
    """Of each task, by compiling it alone."""
    found = report("space", write_workload(WORKLOAD, list(tasks)), *flags, status=status)["tasks"]
    return ["\n".join(each["problems"]) for each in found]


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


LOOP = "{ for (int i = 0; i < n; ++i) y[i] = 2 * x[i]; }"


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


def scalar(dtype: str, value: float) -> dict[str, Any]:
    return {"name": "v", "dtype": dtype, "value": value}


TYPES = "typedef float real; typedef int index; typedef struct { float a, b; } pair;"
# A parameter, an argument, and the cure if they do not suit each other.
EVERY_LANGUAGE = [
    ("* void", array("v"), None),
    ("* char", array("v"), None),
    ("* float4", array("v"), None),
    ("* pair", array("v"), None),
    ("* real", array("v"), None),
    ("* unsigned", array("v", dtype="int32"), None),
    ("index", scalar("uint32", 5), None),
    ("* int", array("v"), '"dtype": "int32"'),
    ("* real", array("v", dtype="float64"), '"dtype": "float32"'),
    ("* float4", array("v", dtype="float64"), '"dtype": "float32"'),
    ("* float", scalar("float32", 1), 'a "shape"'),
    ("int", array("v", dtype="int32"), 'no "shape"'),
    ("index", scalar("float32", 5), '"dtype": "int32"'),
]
CONVERTED = [
    ("unsigned long", scalar("int32", 5), None),
    ("double", scalar("float32", 0.1), None),
    ("float", scalar("int32", 5), None),
    ("float", scalar("float64", 0.1), None),
    ("float", scalar("float64", 1e300), '"dtype": "float32"'),
    ("unsigned long", scalar("int32", -5), '"dtype": "uint64"'),
    ("short", scalar("int32", 70000), '"dtype": "int16"'),
]
COPIED = [("long", scalar("int32", 5), '"dtype": "int64"')]


def tasks_for(suffix: str, pattern: str, table: list[Any], space: str = "") -> list[dict[str, Any]]:
    """`space` is the address space of a pointer."""
    tasks = []
    for i, (spelled, argument, _) in enumerate(table):
        stars, _, name = spelled.rpartition("* ")
        parameter = f"{space} {name}{stars}*" if "*" in spelled else name
        source = TYPES + pattern.replace("PARAMETER", parameter)
        tasks.append(task(f"k{i}{suffix}", source, [{**Y, "shape": [1]}, argument]))
    return tasks


def assert_cures(table: list[Any], found: list[str]) -> None:
    for (spelled, _, cure), message in zip(table, found, strict=True):
        assert message == "" if cure is None else cure in message and '2, "v"' in message, (spelled, message)


@pytest.mark.parametrize(("suffix", "compiler"), [(".c", "cc"), (".cpp", "clang")])
def test_arguments_are_checked_on_the_cpu(suffix: str, compiler: str) -> None:
    table = [*EVERY_LANGUAGE, *CONVERTED]
    pattern = "typedef float float4 __attribute__((vector_size(16))); void k(float* y, PARAMETER v) {}"
    assert_cures(table, problems(*tasks_for(suffix, pattern, table), flags=("--compile", "--cc", compiler)))


@needs_toolkit
def test_arguments_are_checked_in_cuda_with_no_gpu() -> None:
    table = [*EVERY_LANGUAGE, *COPIED, ("* __half", array("v"), '"dtype": "float16"')]
    pattern = 'struct __half; extern "C" __global__ void k(float* __restrict__ y, PARAMETER v) {}'
    assert_cures(table, problems(*tasks_for(".cu", pattern, table), flags=H100))


def test_arguments_are_checked_in_opencl() -> None:
    table = [
        *EVERY_LANGUAGE[2:5],
        *EVERY_LANGUAGE[8:],
        *COPIED,
        ("* float", array("v", "local"), "other than"),
    ]
    pattern = "__kernel void k(__global float* y, PARAMETER v) { y[0] = 1; }"
    tasks = tasks_for(".cl", pattern, table, "__global")
    autotune("tune", write_workload(WORKLOAD, tasks), "--trials", 100, status=1)
    by_name = {trial["name"]: trial.get("message", "") for trial in trials(LOG)}
    assert_cures(table, [by_name[each["name"]] for each in tasks])


def test_a_signature_is_found_whatever_the_options_and_the_overloads() -> None:
    source, wrong = f"void k(float* y, float* x, int n) {LOOP}", [Y, X, {"name": "n", "value": 100}]
    found = problems(
        task("a.c", source, wrong, options=["-flto", "-s", "-g0"]),
        task("b.c", source, [Y, X]),
        task("c.cpp", source, [Y, X]),
        task("d.cpp", source + " void k(double*);", wrong),
        task("e.c", "void k(int n, float (*y)[n]) {}", [COUNT, Y]),
        task("f.c", "void k(float* y, float** x) {}", [Y, X]),
        task("g.c", "", [Y, X, COUNT], options=["b.c", "-Wno-implicit-function-declaration"]),
    )
    assert "takes int" in found[0]
    assert all("takes 3 arguments, and the task gives it 2" in message for message in found[1:3])
    assert 'argument 3, "n": k takes int' in found[3]
    assert found[4] == found[6] == ""
    assert "argument 2: k takes float**, which a task cannot give" in found[5]


def test_options_find_their_files_from_the_workloads_folder_or_the_working_one() -> None:
    write("job/inc/near.h", "#define NEAR 1\n")
    write("inc/far.h", "#define FAR 1\n")
    write("job/more.cpp", '#include <near.h>\nextern "C" int more() { return *new int(NEAR); }')
    write("lib.c", "int lib(void) { return 1; }")
    subprocess.run(["cc", "-shared", "-fPIC", "lib.c", "-o", "inc/libone.so"], check=True)
    source = """#include <far.h>
    int more(void), lib(void);
    void k(float* y, float* x) { for (int i = 0; i < 100; ++i) y[i] = (FAR + more() * lib()) * x[i]; }"""
    options = ["-std=c11", "-I", "inc", "more.cpp", "-Linc", "-lone"]
    fields = task("job/k.c", source, [Y, X], reference=TWICE, options=options)
    workload = write_workload(Path("job/k.json"), [{**fields, "source": "k.c"}])
    for count, edited in enumerate(
        ["lib.c", "job/inc/near.h", "inc/far.h", "job/more.cpp", "inc/libone.so"], 1
    ):
        with Path(edited).open("a") as file:
            file.write("\n")
        autotune("tune", workload, "--trials", 5, "--log", LOG)
        assert [trial["error_no"] for trial in trials(LOG)] == [0] * count, edited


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


def test_opencls_headers_travel_to_a_device_that_lacks_them() -> None:
    """No driver can be told of a folder with a space in its name, as if it were on another machine."""
    source = """#include <outer.h>
    #include <outer.h>
    __kernel void k(__global float* y, __global float* x) {
      y[get_global_id(0)] = twice(x[get_global_id(0)]);
    }"""
    write("a b/job/k.cl", source)
    fields = task("k.cl", source, [Y, X], reference=TWICE, options=["-I inc -cl-mad-enable"])
    run = ("tune", write_workload(Path("a b/job/k.json"), [fields]), "--trials", 1, "--log", LOG)
    assert "'outer.h' file not found" in autotune(*run, status=1).stderr
    assert trials(LOG)[0]["blame"] == "environment"
    write("a b/job/inc/outer.h", '#pragma once\n#include "inner.h"\nfloat twice(float v) { return TWO * v; }')
    write("a b/job/inc/inner.h", "#define TWO 2")
    autotune(*run, "--device", f"exec:{EXECUTABLE} serve")
    assert trials(LOG)[-1]["error_no"] == 0


def test_replay_compares_with_the_config_that_the_run_compared_with() -> None:
    source = """void k(int* y) {
      _Static_assert(MODE != 0, "");
      for (int i = 0; i < 100; ++i) y[i] = MODE == 2;
    }"""
    fields = task("k.c", source, [array("y", "output", "int32")], knobs={"MODE": [0, 1, 2]})
    autotune("tune", write_workload(WORKLOAD, [fields]), "--tuner", "grid", "--trials", 3)
    line = 1 + [record.get("error_no") for record in records(LOG)].index(5)
    assert report("replay", LOG, "--line", line, status=1)["fresh"]["error_no"] == 5


def trials_after_tuning(workload: Path) -> int:
    autotune("tune", workload, "--trials", 9, "--log", LOG)
    assert {trial["error_no"] for trial in trials(LOG)} == {0}
    return len(trials(LOG))


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(
    ("suffix", "naming", "others_count"),
    [
        (".cl", "#define G <sub/s.h>\n#define H G", False),
        (".cl", "#define TEXT(name) #name\n#define H TEXT(sub/s.h)", True),
        pytest.param(".cu", "", False, marks=needs_toolkit),
    ],
)
def test_a_header_that_a_macro_names_makes_records_stale(
    suffix: str, naming: str, others_count: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    kernel = {
        ".cl": "__kernel void k(__global float* y) { y[get_global_id(0)] = ONE; }",
        ".cu": "__global__ void k(float* y) { y[threadIdx.x] = ONE; }",
    }[suffix]
    write("inc/sub/s.h", '#include "t.h"\n')
    write("inc/sub/t.h", "#define ONE 1\n")
    write("inc/other.h", "")
    if suffix == ".cu":  # the stand-in's own compiler gets no -I
        monkeypatch.setenv("CPATH", str(Path("inc").resolve()))
    options = ["-Iinc", *([] if naming else ["-DH=<sub/s.h>"])]
    fields = task(f"k{suffix}", f"{naming}\n#include H\n{kernel}", [Y], options=options)
    workload = write_workload(WORKLOAD, [fields])
    assert trials_after_tuning(workload) == 1
    write("inc/sub/t.h", "#define ONE 2\n")
    assert trials_after_tuning(workload) == 2
    write("inc/other.h", "\n")
    assert trials_after_tuning(workload) == 2 + others_count


def test_a_header_that_one_config_has_looked_for_makes_records_stale() -> None:
    source = """#if MODE == 2 && __has_include(<fast.h>)
    #include <fast.h>
    #endif
    void k(float* y) { for (volatile int i = 0; i < 100 * MODE; ++i) y[i % 100] = 1; }"""
    workload = write_workload(WORKLOAD, [task("k.c", source, [Y], knobs={"MODE": [1, 2]}, options=["-Iinc"])])
    before = trials_after_tuning(workload)
    assert trials_after_tuning(workload) == before
    autotune("best", LOG, "--emit", "out")
    write("inc/fast.h", "")
    assert trials_after_tuning(workload) > before


def test_records_hold_for_the_libraries_that_are_loaded(monkeypatch: pytest.MonkeyPatch) -> None:
    def library(path: str, source: str, *flags: str) -> None:
        write(f"{path}.c", source)
        subprocess.run(["cc", "-shared", "-fPIC", f"{path}.c", "-o", path, *flags], check=True)

    library("deep/libinner.so", "int inner(void) { return 1; }")
    needs = ("-Ldeep", "-linner", f"-Wl,-rpath,{Path('deep').resolve()}")
    library("v1/libouter.so", "int inner(void); int outer(void) { return inner(); }", *needs)
    library("v2/libouter.so", "int inner(void); int outer(void) { return 2 * inner(); }", *needs)
    source = "int outer(void); void k(float* y) { for (int i = 0; i < 100; ++i) y[i] = outer(); }"
    fields = task("job/k.c", source, [Y], options=["-Lv1", "-louter"])
    workload = write_workload(Path("job/k.json"), [{**fields, "source": "k.c"}])
    for count, folder in ((1, "v2"), (2, "v1"), (2, "v2")):
        monkeypatch.setenv("LD_LIBRARY_PATH", folder)
        assert trials_after_tuning(workload) == count
    library("deep/libinner.so", "int inner(void) { return 3; }")
    assert trials_after_tuning(workload) == 3


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_overloads_scalars_follow_the_same_rules(compiler: str) -> None:
    table = [*EVERY_LANGUAGE[-1:], *CONVERTED, ("index", scalar("int64", 5000000000), '"dtype": "int32"')]
    tasks = tasks_for(".cpp", "void k(char*); template <class T> void k(T* y, PARAMETER v) {}", table)
    quiet = [{**each, "options": ["-w"]} for each in tasks]
    assert_cures(table, problems(*quiet, flags=("--compile", "--cc", compiler)))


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
