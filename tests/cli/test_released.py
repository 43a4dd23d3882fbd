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


def test_the_log_and_the_workload_give_the_winners_that_they_gave():
    then, now = json.loads(Path("best-v1.json").read_text()), report("best", LOG, "--workload", WORKLOAD)
    assert (now["missing"], now["skipped"]) == ([], [])
    for old, new in zip(then["tasks"], now["tasks"], strict=True):
        assert old.items() <= new.items()


def test_the_log_resumes():
    before, count = LOG.read_bytes(), len(trials(LOG))
    autotune("resume", LOG, "--trials", 2, "--trust-source")
    assert LOG.read_bytes().startswith(before) and len(trials(LOG)) == count + 2
    check_log(LOG, may_fail=True)
