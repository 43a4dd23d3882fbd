"""The headers and libraries of users' kernels: how they are found, and when they make records stale."""

import subprocess
from pathlib import Path

import pytest
from harness import (
    SERVE,
    autotune,
    needs_toolkit,
    trials,
    write_workload,
)
from kernels import LOG, WORKLOAD
from languages import TWICE, X, Y, task, write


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
    autotune(*run, "--device", f"exec:{SERVE}")
    assert trials(LOG)[-1]["error_no"] == 0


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
