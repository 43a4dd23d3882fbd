"""Every test works in a folder of its own, and must leave no process and no temporary file behind."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("harness", "applications")

from harness import SMALL_TASKS, STAND_IN, processes_in, wait_until, write_workload  # noqa: E402

os.environ["AUTOTUNE_CACHE"] = "off"  # for the fixtures that outlast a test


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, None]:
    """CI has all that the tests need, so a skip there would hide a fault."""
    result = (yield).get_result()
    if result.skipped and os.environ.get("CI") == "true":
        result.outcome, result.longrepr = "failed", f"no test may skip under CI: {result.longrepr}"


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """What a test has recorded as a `figure`. Its prints show only if it fails."""
    for result in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in result.user_properties:
            if name == "figure":
                terminalreporter.write_line(value)


@pytest.fixture(autouse=True)
def leaves_nothing(
    tmp_path: Path, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[None]:
    temporary = tmp_path_factory.mktemp("tmpdir")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    yield
    wait_until(lambda: not processes_in(tmp_path), "the test's processes have ended")
    assert list(temporary.iterdir()) == []


@pytest.fixture
def stand_in(monkeypatch: pytest.MonkeyPatch, tmp_path_factory: pytest.TempPathFactory) -> pytest.MonkeyPatch:
    """Puts the stand-in in the driver's place. tests/gpu/stand_in/orders.h lists its variables."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN), prepend=":")
    monkeypatch.setenv("STAND_IN_FOLDER", str(tmp_path_factory.mktemp("stand_in")))
    return monkeypatch


@pytest.fixture
def workload(tmp_path: Path) -> Path:
    return write_workload(tmp_path / "small.json", SMALL_TASKS)


@pytest.fixture
def log(tmp_path: Path) -> Path:
    """Where `workload` is logged by default."""
    return tmp_path / "small.log"
