"""What analyze says of wrong answers, and of kernels that have been mended since."""

import json
from pathlib import Path
from typing import Any

import pytest
from harness import autotune, copy_cases, report


@pytest.fixture(autouse=True)
def cases() -> None:
    copy_cases("cases/kernels")


def verdict_on(log: str, status: int) -> Any:
    return report("analyze", log, "--fail-on-wrong", status=status)["verdict"]


def test_case_onebad() -> None:
    autotune("tune", "onebad.json", "--trials", 4)
    text = autotune("analyze", "onebad.log", "--html", "page.html").stdout
    assert "Verdict: wrong. half gave a wrong answer in 1 of 4 trials, first with STEP=3" in text
    assert "ordinary" not in text
    assert "Verdict: wrong" in Path("page.html").read_text()
    assert "autotune replay onebad.log --line" in verdict_on("onebad.log", 1)["next_step"]


@pytest.mark.parametrize("cure", ["source", "constraint"])
def test_either_cure_makes_the_same_log_healthy(cure: str) -> None:
    autotune("tune", "onebad.json", "--trials", 4)
    if cure == "source":
        Path("onebad.c").write_text(
            "void half(float* y, const float* x) { for (int i = 0; i < 4096; ++i) y[i] = x[i] / 2; }"
        )
    else:
        task = json.loads(Path("onebad.json").read_text())
        Path("onebad.json").write_text(json.dumps(task | {"constraints": ["STEP != 3"]}))
    autotune("tune", "onebad.json", "--trials", 2)
    assert verdict_on("onebad.log", 0)["kind"] == "healthy"


def test_case_wrongdefault() -> None:
    autotune("tune", "wrongdefault.json", "--trials", 10, status=1)
    verdict = verdict_on("wrongdefault.log", 1)
    assert verdict["kind"] == "disputed"
    assert "default is suspect" in verdict["message"] and "reference" in verdict["next_step"]
    autotune("prune", "wrongdefault.log", "-o", "pruned.log")
    for log in ("wrongdefault.log", "pruned.log"):
        [missing] = report("best", log, status=1)["missing"]
        assert "default is suspect" in missing["reason"]
    autotune("analyze", "wrongdefault.log", "--t4", "t4.json")
    assert report("best", "t4.json", status=1)["tasks"] == []


def test_a_first_config_that_does_not_compile_is_no_cause_for_alarm() -> None:
    autotune("tune", "baddefault.json", "--trials", 10)
    assert verdict_on("baddefault.log", 0)["kind"] == "healthy"
