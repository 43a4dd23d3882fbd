"""Which version of a user's kernel, and which of its sizes, `best` reports and emits."""

import json
import shutil
from pathlib import Path

import pytest
from applications import tune
from harness import (
    autotune,
    records,
    report,
    shell,
)
from kernels import LOG, array, kernel, plain_kernel


@pytest.mark.parametrize(
    "change", ["source", "option", "compiler", "header", "header of a config", "argument", "check"]
)
def test_a_size_that_is_no_longer_listed_stays_only_with_the_same_program(change: str) -> None:
    source = """#include <all.h>
    #if MODE == 2
    #include <some.h>
    #endif
    void k(int* y) { for (volatile int i = 0; i < 100; ++i) y[i] = N + MODE - MODE; }"""
    Path("inc").mkdir()

    def tune_sizes(*sizes: int, changed: str = "") -> None:
        Path("inc/all.h").write_text("\n" * (1 + (changed == "header")))
        Path("inc/some.h").write_text("\n" * (1 + (changed == "header of a config")))
        options = ["-Iinc", *["-DNEW"] * (changed == "option")]
        text = source + "\n" * (changed == "source")
        output = array("y", "output", "int32", shape=[10, 10] if changed == "argument" else [100])
        task = kernel(text, [1, 2], [output], options=options)
        task |= {"reference": "y[i] = N"} if changed == "check" else {}
        flags = ("--cc", "clang") if changed == "compiler" else ()
        tune({**task, "sizes": [{"N": n} for n in sizes]}, trials=2 * len(sizes), flags=flags)

    def names(field: str, log: object = LOG) -> list[str]:
        return sorted(task["name"] for task in report("best", log)[field])

    tune_sizes(1)
    tune_sizes(2)
    assert names("tasks") == ["k[N=1]", "k[N=2]"]
    shutil.copy(LOG, "before.log")

    tune_sizes(2, changed=change)
    assert (names("tasks"), names("earlier_versions")) == (["k[N=2]"], ["k[N=1]", "k[N=2]"])
    autotune("best", LOG, "--emit", "out")
    assert [path.name for path in Path("out").glob("*.h")] == ["k_N_2.h"]
    assert report("compare", "before.log", LOG)["tasks"][0]["status"] == "lost"
    assert [task["status"] for task in report("compare", LOG, LOG)["tasks"]] == ["same"]
    autotune("prune", LOG, "-o", "pruned.log", "--keep", 1)
    assert names("tasks", "pruned.log") == ["k[N=2]"]

    tune_sizes(2)
    assert names("tasks") == ["k[N=1]", "k[N=2]"]


def test_sizes_with_their_own_data_and_knob_values_join_from_separate_runs() -> None:
    source = """void k(float* y, const float* x) { for (int i = 0; i < N; ++i) y[i] = x[i] + MODE - MODE; }
    void same(float* y, const float* x) { for (int i = 0; i < N; ++i) y[i] = x[i]; }"""
    arguments = [array("y", "output", shape=["N"]), array("x", shape=["N"], file="x{N}.bin")]
    for n in (8, 16):
        Path(f"x{n}.bin").write_bytes(bytes(4 * n))
        tune(kernel(source, [n], arguments, sizes=[{"N": n}], flops="N", reference={"entry": "same"}))
    assert [task["name"] for task in report("best", LOG)["tasks"]] == ["k[N=8]", "k[N=16]"]


def test_the_latest_version_wins_in_any_order_of_the_logs() -> None:
    def emitted(*logs: str) -> str:
        shutil.rmtree("out", ignore_errors=True)
        autotune("best", *logs, "--emit", "out")
        return Path("out/autotune_winners/sources/k.c").read_text()

    def tune_version(mark: str, log: str) -> None:
        task = plain_kernel()
        Path("k.c").write_text(Path("k.c").read_text() + f"// {mark}\n")
        tune(task, flags=("--log", log))

    tune_version("first", "old.log")
    tune_version("second", "new.log")
    shell("cat new.log old.log > joined.log")
    for logs in (["old.log", "new.log"], ["new.log", "old.log"], ["joined.log"]):
        assert "// second" in emitted(*logs)
    assert "k.c has changed" in autotune("best", "old.log", "--emit", "stale").stderr
    assert "has changed" not in autotune("best", "new.log", "--emit", "fresh").stderr

    ahead = [{**record, "timestamp": record["timestamp"] + 86400} for record in records(Path("new.log"))]
    Path("new.log").write_text("".join(json.dumps(record) + "\n" for record in ahead))
    tune_version("third", "new.log")
    assert "// third" in emitted("new.log")


def test_an_earlier_source_on_another_target_is_left_out() -> None:
    task = plain_kernel()
    for cache in ("cold", "warm"):
        tune(task, flags=("--cache", cache, "--log", f"{cache}.log"))
    autotune("best", "warm.log", "cold.log", "--emit", "both")
    assert len(list(Path("both").glob("*.h"))) == 2
    Path("k.c").write_text(Path("k.c").read_text() + "// mended\n")
    tune(task, flags=("--cache", "warm", "--log", "warm.log"))
    told = autotune("best", "warm.log", "cold.log", "--emit", "out", status=1).stderr
    assert "/cold it has an earlier source" in told
    (source,) = Path("out/autotune_winners/sources").iterdir()
    assert source.name == "k.c" and "// mended" in source.read_text()
