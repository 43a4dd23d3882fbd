"""The headers, sources and libraries that a kernel's options name: `--emit` checks and copies them."""

import shutil
from pathlib import Path

import pytest
from applications import PROLOGUE, application, build, run, tune
from harness import (
    autotune,
    shell,
    write_workload,
)
from kernels import LOG, array, kernel, plain_kernel


def test_a_winner_with_a_response_file_is_left_out() -> None:
    Path("flags").write_text("-O2\n")
    task = plain_kernel()
    others = {"compiler": "@flags", "linker": f"-Wl,@{Path('flags').resolve()}"}
    tune(task, *({**task, "name": name, "options": [word]} for name, word in others.items()), trials=3)
    assert autotune("best", LOG, "--emit", "out", status=1).stderr.count("names a response file") == 2
    assert [path.name for path in Path("out").glob("*.h")] == ["k.h"]
    build(Path("out"))


def test_files_that_the_options_name_are_copied_unless_they_have_changed() -> None:
    for folder in ("project/inc", "project/lib", "project/kernels"):
        Path(folder).mkdir(parents=True)
    Path("project/inc/settings.h").write_text("#define FIRST 100\nint second(void), third(void);\n")
    Path("project/second.c").write_text("int second(void) { return 20; }\n")
    shell(
        "echo 'int third(void) { return 3; }' | cc -fPIC -c -xc - -o 3.o && ar rc project/lib/libthird.a 3.o"
    )
    source = """#include <settings.h>
    void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = FIRST + second() + third(); }"""
    options = ["-I../inc", "../second.c", "-L", "../lib", "-lthird"]
    task = kernel(source, [1], [array("y", "output", "int32")], options=options)
    Path("k.c").rename("project/kernels/k.c")
    autotune("tune", write_workload(Path("project/kernels/k.json"), [task]), "--trials", 1, "--log", LOG)
    autotune("best", LOG, "--emit", "out")
    autotune("best", LOG, "--emit", "out")

    Path("project/inc/settings.h").write_text("#define FIRST 0\n")
    assert "settings.h has changed" in autotune("best", LOG, "--emit", "stale", status=1).stderr
    assert not Path("stale").exists()
    shutil.rmtree("project")
    assert "which is not here" in autotune("best", LOG, "--emit", "bare", status=1).stderr
    assert [path.name for path in Path("bare").iterdir()] == ["k.h"]

    body = 'int y[100]; call(autotune_winner_at(0), (const void*[]){y}, 1); printf("%d", y[9]);'
    Path("main.c").write_text(f"{PROLOGUE}int main(void) {{ {body} }}")
    build(Path("out"))
    library = Path("out/build/autotune_winners").resolve()
    run(
        "cc",
        "main.c",
        "-Iout/autotune_winners",
        f"-L{library}",
        f"-Wl,-rpath,{library}",
        "-lautotune_winners",
    )
    assert run("./a.out").stdout == "123"


SHOW_FIRST = 'int y[100]; call(autotune_winner_at(0), (const void*[]){y}, 1); printf("%d", y[0]);'


@pytest.mark.parametrize("place", ["project/inc", "project/kernels/inc"])
def test_a_project_that_has_moved_has_its_files_checked_and_copied(place: str) -> None:
    Path("project/kernels").mkdir(parents=True)
    Path(place).mkdir()
    Path(place, "v.h").write_text("#define V 3\n")
    source = "#include <v.h>\nvoid k(int* y) { for (int i = 0; i < 100; ++i) y[i] = V; }"
    task = kernel(source, [1], [array("y", "output", "int32")], options=["-Iinc"])
    write_workload(Path("project/kernels/k.json"), [task])
    Path("k.c").rename("project/kernels/k.c")
    shell("cd project && autotune tune kernels/k.json --trials 1 --log ../k.log")
    header = Path("project").rename("moved") / Path(place, "v.h").relative_to("project")

    shell("cd moved && autotune best ../k.log --emit ../out")
    if "kernels" in place:
        autotune("best", LOG, "--workload", "moved/kernels/k.json", "--emit", "same")
        assert [path.name for path in Path("same").rglob("v.h")] == ["v.h"]
    header.write_text("#define V 5\n")
    assert "v.h has changed" in shell("cd moved && autotune best ../k.log --emit out 2>&1", status=1).stdout
    Path("main.c").write_text(f"{PROLOGUE}int main(void) {{ {SHOW_FIRST} }}")
    with Path("out/CMakeLists.txt").open("a") as file:
        file.write("add_executable(app ../main.c)\ntarget_link_libraries(app autotune_winners)\n")
    build(Path("out"))
    assert run("out/build/app").stdout == "3"


def test_shared_libraries_are_installed_under_the_names_that_the_loader_asks_for() -> None:
    shell(
        "mkdir lib && cd lib && echo 'int v(void) { return 40; }' | "
        "cc -shared -fPIC -xc - -Wl,-soname,libv.so.1 -o libv.so.1.0 && "
        "ln -s libv.so.1.0 libv.so.1 && ln -s libv.so.1 libv.so && "
        "echo 'int h(void) { return 2; }' | cc -shared -fPIC -xc - -o libh.so"
    )
    source = "int v(void), h(void); void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = v() + h(); }"
    tune(kernel(source, [1], [array("y", "output", "int32")], options=["-Llib", "-lv", "lib/libh.so"]))
    more = """set_target_properties(app PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
        install(TARGETS app autotune_winners)
        install(FILES $<TARGET_PROPERTY:autotune_winners,MODULES> TYPE LIB)"""
    assert application(SHOW_FIRST, more=more) == ["42"]
    run("cmake", "--install", "my app/build", "--prefix", "installed")
    for folder in ("lib", "my app"):
        shutil.rmtree(folder)
    assert run("installed/bin/app").stdout == "42"


def test_two_libraries_of_one_name_do_not_share_a_program() -> None:
    for n in (1, 2):
        shell(f"mkdir lib{n} && echo 'int v(void) {{ return {n}; }}' | cc -shared -xc - -o lib{n}/libv.so")
    source = "int v(void); void k(int* y) { for (int i = 0; i < 100; ++i) y[i] = v(); }"
    sizes, options = [{"N": 1}, {"N": 2}], ["-Wl,-Llib{N}", "-lv"]
    tune(kernel(source, [1], [array("y", "output", "int32")], sizes=sizes, options=options), trials=2)
    told = autotune("best", LOG, "--emit", "out, v2", status=1).stderr
    assert "its libv.so differs from that of k[N=" in told
    assert len(list(Path("out, v2").glob("*.h"))) == 1
    shell("rm -r lib1 lib2")
    build(Path("out, v2"))


def test_a_changed_header_is_refused_also_where_it_is_not_copied() -> None:
    shell("mkdir project sdk && echo '#define V 2' > sdk/v.h")
    source = "#include <v.h>\nvoid k(int* y) { for (int i = 0; i < 100; ++i) y[i] = V; }"
    task = kernel(source, [1], [array("y", "output", "int32")], options=[f"-I{Path('sdk').resolve()}"])
    Path("k.c").rename("project/k.c")
    autotune("tune", write_workload(Path("project/k.json"), [task]), "--trials", 1, "--log", LOG)
    Path("sdk/v.h").write_text("#define V 3\n")
    assert "v.h has changed" in autotune("best", LOG, "--emit", "out", status=1).stderr
