"""What a release wrote opens whole, with the same keys and winners. Those samples are never edited."""

import json
import shutil
from pathlib import Path

import pytest
from harness import ROOT, autotune, check_log, report, trials

LOG, WORKLOAD = Path("log-v1.log"), Path("workload-v1.json")


@pytest.fixture(autouse=True)
def samples(leaves_nothing):
    shutil.copytree(ROOT / "tests" / "released", ".", dirs_exist_ok=True)


def winners_then_and_now(log, workload, best):
    then, now = json.loads(Path(best).read_text()), report("best", log, "--workload", workload)
    assert (now["missing"], now["skipped"]) == ([], [])
    return list(zip(then["tasks"], now["tasks"], strict=True))


def test_the_log_and_the_workload_give_the_winners_that_they_gave():
    for old, new in winners_then_and_now(LOG, WORKLOAD, "best-v1.json"):
        assert old.items() <= new.items()


def test_winograd_winners_on_a_cpu_are_still_the_winners():
    pairs = winners_then_and_now("cpu-v1.log", "layers-v1.json", "best-cpu-v1.json")
    assert [old["config"]["algorithm"] for old, _ in pairs[:2]] == ["winograd4"] * 2
    for old, new in pairs:
        assert old.items() <= new.items()


def test_an_opencl_log_keeps_its_direct_winners_and_replaces_winograd_by_its_best_direct_config():
    (then, now), *direct = winners_then_and_now("opencl-v1.log", "layers-v1.json", "best-opencl-v1.json")
    assert (then["config"]["algorithm"], now["config"]["algorithm"]) == ("winograd4", "direct")
    assert then["seconds"] < now["seconds"] <= now["default_seconds"]
    for old, new in direct:
        assert old.items() <= new.items()


def test_the_log_resumes():
    before, count = LOG.read_bytes(), len(trials(LOG))
    autotune("resume", LOG, "--trials", 2, "--trust-source")
    assert LOG.read_bytes().startswith(before) and len(trials(LOG)) == count + 2
    check_log(LOG, may_fail=True)
