"""These tests use the package as it is installed. scripts/check-wheel runs them on the wheel."""

import os

import pytest


@pytest.fixture(autouse=True)
def own_folder_and_cache(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI has all that the tests need, so a skip there would hide a fault."""
    result = (yield).get_result()
    if result.skipped and os.environ.get("CI") == "true":
        result.outcome, result.longrepr = "failed", f"no test may skip under CI: {result.longrepr}"
