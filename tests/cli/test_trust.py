"""A log is data: its source runs only if this user, or a file on the disk, vouches for it."""

import json
from pathlib import Path

import pytest
from harness import autotune, contents, records, write_workload
from kernels import LOG, WORKLOAD, array, kernel

SOURCE = r"""
#include <stdio.h>
void k(int* y) {
  static FILE* trace;
  if (!trace) trace = fopen("ran", "w");
  for (int i = 0; i < 100; ++i) y[i] = 0 * MODE;
}
"""
RAN = Path("ran")
RUNNERS = [["resume", LOG, "--trials", 1], ["replay", LOG, "--line", 2]]


@pytest.fixture(autouse=True)
def tuned(leaves_nothing):
    write_workload(WORKLOAD, [kernel(SOURCE, [1, 2, 3, 4], [array("y", "output", "int32")])])
    autotune("tune", WORKLOAD, "--trials", 1)
    RAN.unlink()


@pytest.fixture
def stranger(tuned, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("stranger")))


def is_refused(arguments):
    before = contents()
    told = autotune(*arguments, status=2).stderr
    return "--trust-source" in told and contents() == before


def forge(**fields):
    run, *rest = records(LOG)
    run["workload"]["tasks"][0] |= fields
    LOG.write_text("".join(json.dumps(record) + "\n" for record in [run, *rest]))


@pytest.mark.parametrize("arguments", RUNNERS)
def test_someone_elses_source_runs_only_when_asked(arguments, stranger):
    Path("k.c").write_text(SOURCE + "// another version\n")
    assert is_refused(arguments)
    Path("k.c").unlink()
    assert is_refused(arguments)
    autotune(*arguments, "--trust-source")
    assert RAN.exists()


@pytest.mark.parametrize("arguments", RUNNERS)
def test_the_same_file_on_the_disk_vouches_for_it(arguments, stranger):
    autotune(*arguments)
    assert RAN.exists()


@pytest.mark.parametrize("arguments", RUNNERS)
def test_a_users_own_source_needs_no_file(arguments):
    Path("k.c").unlink()
    autotune(*arguments)
    assert RAN.exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"files": {"k.c": SOURCE + "// more\n"}},
        {"options": ["-fplugin=./absent.so"]},
        {"knobs": {"MODE": [1, 'puts("hello")']}},
        {"entry": "puts"},
    ],
)
def test_a_log_that_was_changed_since_is_not_the_users_own(fields):
    forge(**fields)
    assert is_refused(RUNNERS[0])


def test_reading_a_log_runs_nothing(stranger):
    Path("k.c").unlink()
    autotune("analyze", LOG)
    autotune("best", LOG, "--emit", "out")
    autotune("resume", LOG)
    assert not RAN.exists()
