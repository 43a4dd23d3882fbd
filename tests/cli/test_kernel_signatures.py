"""A task's arguments are checked against the real signature, in every language."""

from typing import Any

import pytest
from harness import (
    autotune,
    needs_toolkit,
    trials,
    write_workload,
)
from kernels import LOG, WORKLOAD, array
from languages import COUNT, H100, LOOP, X, Y, problems, scalar, task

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


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_overloads_scalars_follow_the_same_rules(compiler: str) -> None:
    table = [*EVERY_LANGUAGE[-1:], *CONVERTED, ("index", scalar("int64", 5000000000), '"dtype": "int32"')]
    tasks = tasks_for(".cpp", "void k(char*); template <class T> void k(T* y, PARAMETER v) {}", table)
    quiet = [{**each, "options": ["-w"]} for each in tasks]
    assert_cures(table, problems(*quiet, flags=("--compile", "--cc", compiler)))
