"""`best --emit` for users' own kernels: applications are built from its output with plain CMake, and run."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from applications import application, build, run, tune
from harness import (
    EXAMPLES,
    SMALL_TASKS,
    autotune,
    contents,
    copy_cases,
    needs_toolkit,
    records,
    report,
    shell,
)
from kernels import LOG, array, kernel, plain_kernel


def moved_to(model: str, isa: str, path: str, *changes: tuple[str, str]) -> str:
    """The log, as if another CPU had written it."""
    first = records(LOG)[0]
    text, device = LOG.read_text(), first["device"]
    text = text.replace(first["target"], f"cpu/{model}/{isa}/{device['threads']}t/warm")
    text = text.replace(json.dumps(device["model"]), f'"{model}"')
    for old, new in ((f'"isa":"{device["isa"]}"', f'"isa":"{isa}"'), *changes):
        assert old in text
        text = text.replace(old, new)
    Path(path).write_text(text)
    return path


@pytest.mark.parametrize(("name", "source", "sizes"), [("stencil", "cpp", 3), ("reduction", "cl", 1)])
def test_an_example_is_built_from_the_emitted_folder_alone(
    name: str, source: str, sizes: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    shutil.copytree(EXAMPLES / "kernels" / name, "example", ignore=shutil.ignore_patterns("tuned", "build"))
    autotune("tune", f"example/{name}.json", "--trials", 2 * sizes, "--log", LOG)
    autotune("best", LOG, "--emit", "example/tuned")
    for path in (f"example/{name}.{source}", f"example/{name}.json", LOG):
        Path(path).unlink()
    assert "Warning" not in build(Path("example").rename("elsewhere"))
    monkeypatch.setenv("POCL_CACHE_DIR", str(Path("pocl").resolve()))
    assert [line.split()[1] for line in run(f"elsewhere/build/{name}", 0).stdout.splitlines()] == [
        "right,"
    ] * sizes


def test_the_header_of_a_t1_file_has_kernel_tuners_macro() -> None:
    copy_cases("cases/kernels")
    autotune("tune", "fallback_t1.json", "--trials", 3)
    autotune("best", "fallback_t1.log", "--emit", "out")
    assert "r < 1;" in shell("cat out/twice.h fallback.cl | cc -E -P -xc -").stdout
    header = Path("out/twice.h").read_text()
    assert "_GRID_0 4096, 1, 1\n" in header and "_BLOCK_0 16, 1, 1\n" in header


def test_tasks_that_share_a_function_are_chosen_by_size() -> None:
    copy_cases("cases/kernels")
    autotune("tune", "sizes.json", "--trials", 4)
    autotune("best", "sizes.log", "--emit", "out")
    shell("cc -c -include out/small.h sizes.c")
    header = Path("out/small.h").read_text()
    assert '_COMPILER "gcc ' in header and "-O3 -fPIC -march=native -DFACTOR=2" in header
    lines = application(
        """static float x[1 << 20], y[1 << 20];
        const int n = 1 << 20;
        x[n - 1] = 21;
        call(autotune_choose("twice", &(autotune_size){"n", n}, 1), (const void*[]){y, x, &n}, 3);
        printf("%g\\n", y[n - 1]);
        show(autotune_choose("twice", &(autotune_size){"x", 1024}, 1));
        show(autotune_choose_nearest("twice", &(autotune_size){"n", 1 << 18}, 1));
        show(autotune_choose("twice", &(autotune_size){"n", 2048}, 1));
        show(autotune_choose("twice", NULL, 0));
        call(autotune_choose("small", NULL, 0), (const void*[]){y, x, NULL}, 3);
        call(autotune_choose("small", NULL, 0), (const void*[]){y, x}, 2);
        call(autotune_choose("thrice", NULL, 0), NULL, 0);""",
        "sizes.log",
    )
    assert lines[:3] == ["42", "small", "large"]
    assert "no winner for n=2048" in lines[3] and "small, with n=1024" in lines[3]
    assert "both" in lines[4] and "n is null" in lines[5] and "was given 2" in lines[6]
    assert "thrice has no winner" in lines[7]


def test_a_disputed_task_gets_no_header() -> None:
    copy_cases("cases/kernels")
    shell("autotune tune wrongdefault.json --trials 10 || true")
    assert "reference" in shell("autotune best wrongdefault.log --emit out 2>&1", status=1).stdout
    assert not Path("out/total.h").exists()


CLASHING = """
#include <cassert>
#include <vector>
inline int& constant() { static int value = N; return value; }
template <class T> __attribute__((noinline)) T size() { return N; }
__attribute__((noinline)) int helper() { return N; }
std::vector<int> global(N, 1);
void k(int* y, int* work, int part) {
  work[MODE - 1] = part;
  for (int i = 0; i < 100; ++i) y[i] = 0;
  y[0] = size<int>() + helper() + global.size() + constant() + work[MODE - 1];
#if defined __OPTIMIZE__ && !defined __OPTIMIZE_SIZE__
  assert(++y[1]);
#endif
}
"""


def test_winners_share_no_symbol_and_ignore_the_applications_flags() -> None:
    arguments = [
        array("y", "output", "int32"),
        array("work", "scratch", "int32", shape=["MODE"]),
        {"name": "part", "dtype": "int32", "value": "2 * MODE"},
    ]
    tune({**kernel(CLASHING, [5], arguments), "language": "c++", "sizes": [{"N": 3}, {"N": 7}]}, trials=2)
    lines = application(
        """int y[100];
        for (int n = 3; n <= 7; n += 4) {
          call(autotune_choose("k", &(autotune_size){"N", n}, 1), (const void*[]){y, NULL, NULL}, 3);
          printf("%d %d\\n", y[0], y[1]);
        }
        show(autotune_choose_nearest("k", &(autotune_size){"N", 4}, 1));
        show(autotune_choose("k", NULL, 0));
        show(autotune_choose("k[N=7]", NULL, 0));""",
        prologue="int _Z6helperv(void) { return -1000; }",
        more="target_link_options(app PRIVATE -rdynamic)",
        settings=("-DCMAKE_BUILD_TYPE=MinSizeRel", "-DCMAKE_CXX_FLAGS=-O0 -Dhelper=+", "-GNinja"),
    )
    assert lines[:2] == ["22 1", "38 1"]
    assert "no winner for N=4" in lines[2] and "no winner" in lines[3] and lines[4] == "k[N=7]"


def test_a_size_that_the_knobs_stand_for_must_be_exact() -> None:
    arguments = [array("y", "output", "int32", shape=[1]), {"name": "n", "dtype": "int32", "value": "2 * N"}]
    task = kernel("void k(int* y, int n) { *y = n; }", [1], arguments, sizes=[{"N": 3}])
    spaces: dict[str, dict[str, Any]] = {
        "free": {},
        "split": {"knobs": {"B": {"split": "N", "parts": 2}}},
        "formula": {"knobs": {"LENGTH": "[N]"}},
        "constraint": {"knobs": {"A": [1, 3]}, "constraints": ["A == N"]},
        "literal": {"knobs": {"B": {"split": 6, "parts": 2}}},
    }
    tune(*({**task, "name": name, **space} for name, space in spaces.items()), trials=len(spaces))
    lines = application(
        "".join(
            f"""printf("%d%d%d\\n", !!autotune_choose("{name}", &(autotune_size){{"N", 3}}, 1),
                !!autotune_choose_nearest("{name}", &(autotune_size){{"N", 100}}, 1),
                !!autotune_choose_nearest("{name}[N=3]", &(autotune_size){{"n", 200}}, 1));"""
            for name in spaces
        )
    )
    assert lines == ["111", "100", "100", "100", "110"]


def test_a_size_that_is_no_whole_number_does_not_win_for_being_left_out() -> None:
    source = "void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = 2 * A; }"
    tune(kernel(source, [1], [array("y", "output", "int32")], sizes=[{"A": 2}, {"A": 2.5}]), trials=2)
    lines = application(
        """show(autotune_choose("k", NULL, 0));
        show(autotune_choose("k", &(autotune_size){"A", 2}, 1));
        show(autotune_choose("k[A=2.5]", NULL, 0));"""
    )
    assert "has no winner" in lines[0] and lines[1:] == ["k[A=2]", "k[A=2.5]"]


AWKWARD = "a b;$(touch ran)${X}$<1:y>`touch ran`\\\\ \\\" #]]@SEAL@*/ '??/"


def test_the_flags_target_compiles_the_users_source_as_the_trial_did() -> None:
    source = """#include <assert.h>
    #include <math.h>
    const char* text(void) { return TEXT; }
    void k(int* y) {
    #if defined __OPTIMIZE__ && !defined __OPTIMIZE_SIZE__ && !defined NDEBUG && !defined GONE && _OPENMP
    #pragma omp parallel for
      for (int i = 0; i < 100; ++i) y[i] = TWICE(MODE) + lround(sqrt(i));
    #endif
    }"""
    options = [f'-DTEXT="{AWKWARD}"', "-Wp,-D,TWICE(x)=(2*(x))", "-DGONE", "-UGONE", "-fopenmp"]
    task = kernel(source, [4], [array("y", "output", "int32")], options=options)
    tune({**task, "name": f"k {AWKWARD}"})
    autotune("best", LOG, "--emit", "out")
    (header,) = Path("out").glob("*.h")
    run("cc", "-Werror", "-DGONE", "-O2", "-fopenmp", "-fsyntax-only", "-include", header, "k.c")
    lines = application(
        """int y[100];
        k(y);
        printf("%d %s\\n", y[99], text());
        y[99] = 0;
        call(autotune_winner_at(0), (const void*[]){y}, 1);
        printf("%d\\n", y[99]);
        show(autotune_winner_at(0));""",
        prologue="void k(int*); const char* text(void);",
        more=f"add_library(own OBJECT ../k.c)\ntarget_link_libraries(own PRIVATE tuned::{header.stem})\n"
        "target_link_libraries(app PRIVATE own)",
        settings=("-DCMAKE_BUILD_TYPE=MinSizeRel",),
    )
    assert lines == ["18 " + AWKWARD.replace('\\"', '"').replace("\\\\", "\\"), "18", f"k {AWKWARD}"]
    assert list(Path().rglob("ran")) == []


def test_fortran_modules_of_one_name_do_not_clash() -> None:
    Path("k.F90").write_text(
        """module grid
        contains
        subroutine fill(y, first)
          integer, intent(out) :: y(:)
          integer, value :: first
          y = first + WIDTH * MODE
        end subroutine
        end module\n"""
    )
    arguments = [array("y", "output", "int32"), {"name": "first", "dtype": "int32", "value": 1}]
    task = {"name": "k", "op": "kernel", "language": "fortran", "source": "k.F90", "entry": "fill"}
    tune(
        {**task, "knobs": {"MODE": [10]}, "sizes": [{"WIDTH": 2}, {"WIDTH": 3}], "arguments": arguments},
        trials=2,
    )
    lines = application(
        """int y[100], first = 5;
        for (int n = 2; n <= 3; ++n) {
          call(autotune_choose("k", &(autotune_size){"WIDTH", n}, 1), (const void*[]){y, &first}, 2);
          printf("%d\\n", y[99]);
        }""",
        more="enable_language(Fortran)\nadd_library(own OBJECT ../k.F90)\n"
        "target_link_libraries(own PRIVATE tuned::k_WIDTH_2)",
    )
    assert lines == ["25", "35"] and "Warning" not in Path("said").read_text()
    Path("both.F90").write_text('#include "my app/tuned/k_WIDTH_3.h"\n#include "k.F90"\n')
    run("gfortran", "-Werror", "-fsyntax-only", "both.F90")


def test_a_cpu_gets_its_own_winner_and_never_one_that_it_cannot_run() -> None:
    source = """#include <stdio.h>
    __attribute__((constructor)) static void start(void) { if (MODE != 1) puts("started"); }
    void k(int* y) {
      for (int i = 0; i < 100; ++i) y[i] = MODE;
    #ifdef __AVX__
      y[1] = 0;
    #endif
    }"""
    tune(kernel(source, [1], [array("y", "output", "int32")], options=["-DUSUAL"]))
    if records(LOG)[0]["device"]["isa"] == "neon":
        own, other, rare = "neon", "sse2", "-march=armv9-a+bf16+i8mm"
    else:
        own, other, rare = "sse2", "neon", "-march=knl"
    second = (('"MODE":1', '"MODE":2'), ('"MODE":[1]', '"MODE":[2]'))
    older = moved_to("Older", own, "older.log", ('"compiler":"gcc ', '"compiler":"gcc 1.'))
    exotic = moved_to("Exotic", own, "exotic.log", ("-DUSUAL", rare), *second)
    foreign = moved_to("Foreign", other, "foreign.log", *second)
    body = """int y[100];
        const autotune_winner* best = autotune_choose("k", NULL, 0);
        puts(best->device);
        for (int i = 0; i < autotune_winner_count(); ++i) {
          y[1] = -1;
          if (autotune_winner_at(i) != best) call(autotune_winner_at(i), (const void*[]){y}, 1);
          if (y[1] >= 0) printf("%d\\n", y[1]);
        }"""
    lines = application(body, LOG, older, exotic, foreign)
    assert lines[0] == records(LOG)[0]["device"]["model"]
    assert f"needs {other}" in lines[1] and "which this CPU lacks" in lines[2] and lines[3:] == ["1"]
    said = Path("said").read_text()
    assert "were tuned with gcc 1." in said and said.count("for -march=native") == 2
    assert application(body, older, exotic, foreign)[0] == "Older"


@needs_toolkit
def test_a_cuda_winner_is_compiled_and_launched(stand_in: pytest.MonkeyPatch) -> None:
    source = """#include <stdint.h>
    __constant__ int steps[2];
    template <int Times> __global__ void first(int32_t* work) { work[threadIdx.x] = Times * steps[1]; }
    __global__ void second(int* y, const int* work, int more) { y[blockIdx.x] = work[MODE - 1] + more; }"""
    arguments = [
        array("y", "output", "int32"),
        array("work", "scratch", "int32", shape=["MODE"]),
        array("steps", "input", "int32", shape=[2], constant_memory=True),
        {"name": "more", "dtype": "int32", "value": 1},
    ]
    launches = [
        {"entry": "first<MODE>", "arguments": ["work"], "grid": [1], "block": ["MODE"], "shared_bytes": 64},
        {"entry": "second", "arguments": ["y", "work", "more"], "grid": [100], "block": [1]},
    ]
    task = kernel(source, [4], arguments, "cuda", launches=launches)
    del task["entry"]
    tune(task)
    lines = application(
        """autotune_program* program = autotune_load_cuda(autotune_choose_cuda("k", NULL, 0, 0), 0);
        void* driver = dlopen("libcuda.so.1", RTLD_NOW);
        void* on_gpu;
        int y[100], steps[] = {0, 10}, more = 2;
        ((int (*)(void**, size_t))dlsym(driver, "cuMemAlloc_v2"))(&on_gpu, sizeof y);
        const void* arguments[] = {on_gpu, NULL, on_gpu, &more};
        if (autotune_enqueue_cuda(program, NULL, arguments, 4) != 0) puts(autotune_error());
        if (autotune_set_constant(program, "steps", steps) != 0) puts(autotune_error());
        if (autotune_enqueue_cuda(program, NULL, arguments, 4) != 0) puts(autotune_error());
        ((int (*)(void*, void*, size_t))dlsym(driver, "cuMemcpyDtoH_v2"))(y, on_gpu, sizeof y);
        printf("%d\\n", y[99]);
        autotune_release(program);
        call(autotune_winner_at(0), arguments, 4);""",
        prologue="#include <dlfcn.h>",
    )
    assert "autotune_set_constant" in lines[0] and lines[1] == "42" and "is for CUDA" in lines[2]


@needs_toolkit
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="nvcc is not in PATH")
def test_nvcc_gets_a_winners_macros_and_options(stand_in: pytest.MonkeyPatch) -> None:
    Path("my headers").mkdir()
    Path("my headers/first.h").write_text("#define FIRST 3\n")
    source = """#if defined(__NVCC__) || defined(__CUDACC_RTC__)
    #include <first.h>
    constexpr int kList[] = {LIST, MORE};
    static_assert(sizeof kList == 16 && sizeof TEXT == 7 && sizeof(T) == 2 && FIRST + MODE == 7, "");
    #endif
    #if defined(__NVCC__) && defined(NDEBUG)
    #error the trial had assertions
    #endif
    __global__ void k(int* y) { y[blockIdx.x] = 1; }"""
    options = ["-O3", "-Imy headers", "-DLIST=1,2", '-DTEXT="a b,$c"', "--define-macro=MORE=3,4"]
    options += ["-maxrregcount=64", "-Xptxas", "-O2", "-default-device", "--no-source-include"]
    task = kernel(
        source, [4], [array("y", "output", "int32")], "cuda", grid=[100], block=[1], options=options
    )
    task["knobs"]["T"] = ["unsigned short"]
    tune(task)
    application(
        "",
        more="enable_language(CUDA)\nadd_library(own OBJECT ../k.cu)\n"
        "target_link_libraries(own PRIVATE tuned::k)",
        settings=("-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CUDA_ARCHITECTURES=80"),
    )
    (flags,) = Path("my app/build").rglob("*.flags")
    assert "-maxrregcount=64" in flags.read_text()


def test_generated_kernels_share_the_folder() -> None:
    tune({**plain_kernel(), "name": "winners"}, SMALL_TASKS[1], trials=2)
    lines = application(
        'show(autotune_choose("k", NULL, 0)); puts(tuned_status_text(AUTOTUNE_OK));',
        prologue='#include "autotune_kernels.h"\n#include "winners.h"\nint mode = MODE;',
        more="target_link_libraries(app PRIVATE autotune_kernels)",
    )
    assert lines[0] == "winners" and len(lines) == 2


def test_emitting_needs_no_data_file_runs_no_program_and_keeps_the_users_cmake_file() -> None:
    Path("x.bin").write_bytes(bytes(400))
    Path("as").write_text('#!/bin/sh\ntouch "$0.ran"\nexec as "$@"\n')
    Path("as").chmod(0o755)
    source = "void k(int* y, const int* x) { for (int i = 0; i < 100; ++i) y[i] = x[i] * MODE; }"
    arguments = [array("y", "output", "int32", expected="x.bin"), array("x", "input", "int32", file="x.bin")]
    tune(kernel(source, [1], arguments, options=[f"-B{Path.cwd()}/"]))
    for path in ("x.bin", "as.ran"):
        Path(path).unlink()
    Path("CMakeLists.txt").write_text("project(mine)\n")
    assert "add_subdirectory(autotune_winners)" in autotune("best", LOG, "--emit", ".", "--force").stderr
    assert Path("CMakeLists.txt").read_text() == "project(mine)\n" and Path("k.h").exists()
    assert not Path("as.ran").exists()

    with Path("autotune_winners/sources/k.c").open("a") as file:
        file.write("// mine\n")
    before = contents()
    assert "edited" in autotune("best", LOG, "--emit", ".", status=2).stderr
    assert contents() == before


def test_a_log_of_the_release_gives_a_library() -> None:
    log = Path(__file__).parents[1] / "released/log-v1.log"
    (task,) = [task for task in report("best", log)["tasks"] if task["name"] == "twice"]
    lines = application('puts(autotune_choose("twice", NULL, 0)->config);', log)
    assert json.loads(lines[0]) == task["config"]
    assert "twice: its log names no compiler and no files" in autotune("best", log, "--emit", "out").stderr
