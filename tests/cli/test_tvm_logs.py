"""TVM's logs: the real ones beside the project, and made-up ones in the shapes that people's files have."""

import gzip
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from harness import ROOT, autotune, check_log, report, shared, trials

REAL = ROOT.parent / "shared" / "data" / "tvm-logs"
EXPECTED = json.loads((REAL / "expected.json").read_text()) if REAL.exists() else {}
needs_real_logs = pytest.mark.skipif(not EXPECTED, reason="../shared/data/tvm-logs is absent")
LOG = Path("tvm.log")


def record(cost: float, code: int = 0, channels: int = 8) -> str:
    x, w = ["TENSOR", [1, 4, 14, 14], "float32"], ["TENSOR", [channels, 4, 3, 3], "float32"]
    task = ["cuda", "conv2d_nchw.cuda", [x, w, [2, 2], [1, 1, 1, 1], [1, 1], "float32"], {}]
    config = {"index": 1, "code_hash": None, "entity": [["tile_f", "sp", [-1, 2]]]}
    return json.dumps({"input": task, "config": config, "result": [[cost], code, 1.5, 1.6e9], "version": 0.2})


LINES = [record(3e-3), record(1e9, 4), record(1e-3), record(2e-3, channels=16)]
CLEAN = "".join(line + "\n" for line in LINES)


def results(path: Path) -> Any:
    found = report("analyze", path)
    return found["error_no"], [(task["name"], task["best_seconds"]) for task in found["tasks"]]


@needs_real_logs
def test_real_logs_give_the_expected_counts_and_winners() -> None:
    assert EXPECTED
    for name, expected in EXPECTED.items():
        found = report("analyze", REAL / name)
        for key in ("records", "error_no", "unreadable_lines"):
            assert found[key] == expected[key], name
        assert sorted(
            (task["target"], task["trials"], task["best_seconds"] or 0) for task in found["tasks"]
        ) == [
            (target, count, pytest.approx(best, rel=1e-12))
            for target, count, best in sorted(
                (task["target"], task["records"], task["best_mean_cost"] or 0) for task in expected["tasks"]
            )
        ], name
        if expected["winner_lines"] is not None:
            autotune("prune", REAL / name, "-o", LOG)
            lines = (REAL / name).read_bytes().split(b"\n")
            assert LOG.read_bytes() == b"".join(lines[n - 1] + b"\n" for n in expected["winner_lines"]), name


@needs_real_logs
def test_real_logs_get_their_verdicts() -> None:
    def verdict(name: str) -> Any:
        return report("analyze", REAL / name)["verdict"]

    assert [verdict(name)["kind"] for name in EXPECTED if "all-failed" in name] == ["environment"] * 3
    assert verdict("autotvm02-cuda-bert.log")["kind"] == "healthy"
    stuck = verdict("console-ansor-maskrcnn.txt")
    assert (stuck["kind"], stuck["since_line"]) == ("stuck", 5068)
    ssd = report("analyze", REAL / "autotvm02-adreno-ssd.log.tmp")
    assert ssd["verdict"]["kind"] in ("task", "stuck")
    assert (
        next(task["name"] for task in ssd["tasks"] if task["best_seconds"] is None)
        in ssd["verdict"]["message"]
    )


@needs_real_logs
@pytest.mark.parametrize(
    "name", ["autotvm02-cuda-bert.log", "autotvm02-cuda-tophub.log", "autotvm01-arm-tophub.log"]
)
def test_tasks_recovered_from_real_logs_can_be_tuned(name: str) -> None:
    tasks = report("extract", REAL / name, "-o", "w.json")["tasks"]
    assert len(tasks) > 5
    autotune("tune", "w.json", "--task", tasks[0]["name"], "--trials", 1)


def pretty(text: str) -> bytes:
    return "".join(json.dumps(json.loads(line), indent=2) + "\n" for line in text.splitlines()).encode()


VARIANTS: dict[str, Callable[[str], bytes]] = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "comments": lambda text: ("# note\n\n```json\n// more\n" + text + "```").encode(),
    "curly": lambda text: text.replace('"', "\u201d").encode(),
    "non-finite": lambda text: text.replace("1000000000.0", "Infinity").replace("1.5", "NaN").encode(),
    "pretty": pretty,
    "gzip": lambda text: gzip.compress(text.encode()),
    "zeros": lambda text: text.replace("\n", "\n\0\0\0", 1).encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_have_it_gives_the_clean_result(variant: str) -> None:
    LOG.write_bytes(VARIANTS[variant](CLEAN))
    tasks = [("conv2d 1x4x14x14 * 8x4x3x3 /2", 1e-3), ("conv2d 1x4x14x14 * 16x4x3x3 /2", 2e-3)]
    assert results(LOG) == ({"0": 3, "4": 1}, tasks)
    assert report("analyze", LOG)["unreadable_lines"] == []


def test_damage_is_reported_and_never_pruned_away_in_place() -> None:
    newer = record(1e-9).replace('"version": 0.2', '"version": 0.3')
    text = "\n".join(["My run", *LINES[:2], LINES[2][:50], *LINES[2:], newer, LINES[0][:70]])
    LOG.write_text(text)
    found = report("analyze", LOG)
    assert (found["records"], found["unreadable_lines"], found["newer_version_lines"]) == (4, [1, 4, 8], [7])
    assert "would lose 3 lines" in autotune("prune", LOG, "-o", LOG, status=2).stderr
    assert LOG.read_text() == text
    assert autotune("prune", LOG, "-o", "-").stdout.splitlines() == [*LINES[2:], newer]


def test_pruning_in_place_keeps_the_comments() -> None:
    LOG.write_text("# ResNet on the V100\n" + CLEAN + "# to do: batch 8\n")
    autotune("prune", LOG, "-o", LOG)
    assert LOG.read_text().splitlines() == ["# ResNet on the V100", *LINES[2:], "# to do: batch 8"]


def test_resume_tunes_into_a_new_log_and_tune_refuses_to_append(workload: Path) -> None:
    LOG.write_text(CLEAN)
    assert "tvm.autotune.log" in autotune("resume", LOG, "--trials", 2).stderr
    autotune("tune", workload, "--log", LOG, "--trials", 1, status=2)
    assert LOG.read_text() == CLEAN
    ours = Path("tvm.autotune.log")
    check_log(ours)
    assert sorted(trial["flops"] for trial in trials(ours)) == [2 * 49 * 36 * 8, 2 * 49 * 36 * 16]
    mixed = ours.read_text() + CLEAN
    assert len(report("best", "-", stdin=mixed)["tasks"]) == 4
    assert report("analyze", "-", stdin=autotune("prune", "-", "-o", "-", stdin=mixed).stdout)["records"] == 4


def test_pasted_console_output_is_read() -> None:
    pasted = """My trials fail, why?
        No: 1 GFLOPS: 0.00/0.00 result: MeasureResult(costs=(TimeoutError(),), error_no=6, all_cost=10,
        timestamp=1.6e9) [(\u2018tile_f\u2019, [-1, 1])],None,4
        DEBUG:autotvm:No: 2 GFLOPS: 1.00/1.00 result: MeasureResult(costs=(0.002, 0.004), error_no=0, all_co
        No: 1 GFLOPS: 0.00/0.00 result: Traceback (most recent call last):"""
    LOG.write_text(pasted)
    assert results(LOG) == ({"0": 1, "6": 1, "failed": 1}, [("run 1", 0.003), ("run 2", None)])
    assert report("analyze", LOG)["unreadable_lines"] == []


@pytest.mark.parametrize("variant", ["crlf", "bom", "utf-16", "comments", "curly", "pretty", "gzip"])
def test_a_workload_as_people_have_it_gives_the_clean_tasks(variant: str) -> None:
    clean = {"op": "matmul", "m": 8, "n": 16, "k": 4, "constant_b": True, "epilogue": ["relu"]}
    typed = {"OP": " MatMul", "M ": "8", "n": " 16", "k": 4, "constant_b": "TRUE", "Epilogue": ["ReLU "]}
    Path("w.json").write_bytes(VARIANTS[variant](json.dumps({"Version": "1", "Tasks": [typed]}) + "\n"))
    expected = report("space", "-", stdin="My layers\n" + json.dumps(clean))["tasks"]
    assert report("space", "w.json")["tasks"] == expected


def test_case_twotemplates() -> None:
    log = shared("cases/kernels") / "twotemplates.jsonl"
    rows = {line.split()[0]: line for line in autotune("best", log).stdout.splitlines()}
    assert "3.00 ms" in rows["dense_small_batch"]
    assert "1.00 ms" in rows["dense_large_batch"] and "1.00 ms" in rows["total"]
    assert "Share of 1.00 ms" in autotune("analyze", log, "--html", "-").stdout


@needs_real_logs
def test_berts_total_counts_each_operator_once() -> None:
    bert = REAL / "autotvm02-cuda-bert.log"
    assert report("best", bert)["totals"][0]["seconds"] == pytest.approx(7.0e-3, rel=0.01)
    assert [task["count"] for task in report("extract", bert, "-o", "w.json")["tasks"]] == [1] * 7
    assert [task["ratio"] for task in report("compare", bert, bert)["tasks"]] == [1] * 11


def test_a_trip_through_t4_keeps_the_rivals() -> None:
    x, w = [1, 16], [32, 16]
    LOG.write_text(template("dense_pack.x86", 2, x, w) + template("dense_nopack.x86", 3, x, w))
    autotune("analyze", LOG, "--t4", "t4.json")
    assert report("best", "t4.json")["totals"][0]["seconds"] == 2
    assert [task["status"] for task in report("compare", LOG, "t4.json")["tasks"]] == ["same", "same"]


def template(name: str, cost: float, x: list[int], w: list[int], *rest: Any, target: str = "llvm") -> str:
    task = [target, name, [["TENSOR", x, "float32"], ["TENSOR", w, "float32"], *rest], {}]
    return json.dumps(json.loads(record(cost)) | {"input": task}) + "\n"


def test_rivals_are_known_whatever_the_form_of_their_arguments() -> None:
    x, w, one = [1, 16, 14, 14], [32, 16, 3, 3], [1, 1]
    LOG.write_text(
        template(
            "conv2d_NCHWc.x86",
            9,
            [1, 2, 14, 14, 8],
            [4, 2, 3, 3, 8, 8],
            one,
            one,
            one,
            "NCHW8c",
            "NCHW8c",
            "float32",
        )
        + template("conv2d_NCHWc.x86", 8, x, w, one, [1, 1, 1, 1], one, "NCHW", "NCHW", "float32")
        + template("conv2d_nchw_winograd.arm_cpu", 1, x, w, 1, "SAME", 1, None)
        + template(
            "conv2d_nchw_winograd_without_weight_transform.cuda", 7, x, [4, 4, 16, 32], one, 1, one, "float32"
        )
        + template("conv2d_nchw.cuda", 20, x, w, one, [0, 0, 0, 0], one, "float32")  # other padding
        + template("depthwise_conv2d_nchw.arm_cpu", 400, x, [16, 1, 3, 3], one, one, one, "float32")
        + template(
            "depthwise_conv2d_NCHWc.x86",
            300,
            [1, 2, 14, 14, 8],
            [2, 1, 3, 3, 1, 8],
            one,
            one,
            one,
            "NCHW8c",
            "NCHW8c",
            "float32",
        )
        + template("dense_nopack.x86", 5000, [4, 8], [32, 8], None, "float32")
        + template("dense_pack.x86", 4000, [4, 8], [2, 8, 16], None, "float32")
    )
    found = report("best", LOG)
    assert [task["template"] for task in found["tasks"] if task["in_total"]] == [
        "conv2d_nchw_winograd.arm_cpu",
        "conv2d_nchw.cuda",
        "depthwise_conv2d_NCHWc.x86",
        "dense_pack.x86",
    ]
    assert found["totals"][0]["seconds"] == 4321
    assert [task["ratio"] for task in report("compare", LOG, LOG)["tasks"]] == [1] * 9
    extracted = report("extract", LOG, "-o", "w.json")
    assert ([task["count"] for task in extracted["tasks"]], extracted["skipped"]) == ([1] * 4, [])

    elsewhere = template("dense_small_batch.gpu", 2000, [4, 8], [32, 8], None, "float32", target="cuda")
    totals = report("best", LOG, "-", stdin=elsewhere)["totals"]
    assert [total["shared_seconds"] for total in totals] == [4000, 2000]
