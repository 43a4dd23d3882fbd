"""libautotune as a C program meets it: its header, its names, and the logs of each target."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import EXECUTABLE, PROGRAMS, ROOT, SANITIZED, TIMEOUT_SECONDS, autotune, needs_toolkit, trials
from models import Sketch, dense_model, name_axes, noise

BUILD = EXECUTABLE.parent
MODEL, LOG = Path("model.onnx"), Path("model.log")
NO_DEVICE, BAD_SIZE = 6, 9
# A library with sanitizers needs their run time in the program.
SANITIZING = ["-fsanitize=address,undefined", "-fsanitize-link-c++-runtime", "-lstdc++"]
CC = ["clang-19", *SANITIZING] if SANITIZED else ["cc"]


def compiled(source, program, *flags):
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    library = [f"-I{BUILD}/include", f"-L{BUILD}", "-lautotune", f"-Wl,-rpath,{BUILD}"]
    subprocess.run([*CC, source, *strict, *library, *flags, "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return compiled(PROGRAMS / "open_model.c", tmp_path_factory.mktemp("client") / "open_model")


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path_factory):
    """In a host's process, PoCL keeps its own cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def one_core():
    """PoCL would count every CPU, but a log's target counts those that are allowed."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    yield
    os.sched_setaffinity(0, allowed)


def call(client, x, target, *logs, status=0):
    x.tofile("x.bin")
    command = [client, MODEL, target, *logs]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == status, result.stderr
    return result


def checked_report(client, x, expected, target, *logs):
    result = call(client, x, target, *logs)
    assert result.stderr == ""
    np.testing.assert_allclose(np.fromfile("y.bin", np.float32), expected.ravel(), atol=1e-4)
    return json.loads(result.stdout)


def one_layer():
    x, weights = noise(9, 16), noise(16, 8)
    s = Sketch(x=x)
    s.save(MODEL, s.MatMul("x", weights))
    return x, x @ weights


@pytest.mark.parametrize("target", ["cpu", "opencl", pytest.param("cuda", marks=needs_toolkit)])
def test_it_finds_the_winners_that_tune_logged_and_then_its_own_cache(client, target, stand_in, one_core):
    x, expected = one_layer()
    autotune("tune", MODEL, "--target", target, "--trials", 1)
    first = checked_report(client, x, expected, target, LOG)
    assert trials(LOG)[0]["target"].startswith(first["target"])
    assert (first["tasks"], first["tuned"], first["cached"], first["warnings"]) == (1, 1, False, [])
    assert checked_report(client, x, expected, target, LOG) == first | {"cached": True}


def test_the_log_gives_the_ranges_and_the_threads_and_a_new_trial_misses_the_cache(client):
    x, expected = one_layer()
    name_axes(MODEL, x=["rows"])
    flags = ["--dim", "rows=1..8", "--threads", 1]
    autotune("tune", MODEL, *flags, "--trials", 1)
    first = checked_report(client, x[:8], expected[:8], "cpu", LOG)
    assert (first["tuned"], first["threads"]) == (1, 1)
    assert checked_report(client, x[:3], expected[:3], "cpu", LOG)["cached"]
    assert "rows" in call(client, x, "cpu", LOG, status=BAD_SIZE).stderr
    autotune("tune", MODEL, *flags, "--trials", 2)
    assert not checked_report(client, x[:3], expected[:3], "cpu", LOG)["cached"]


def test_tasks_without_a_winner_and_damaged_lines_are_warnings(client):
    one_layer()
    autotune("tune", MODEL, "--trials", 1)
    LOG.write_text(LOG.read_text() + "damaged\n")
    x, expected = dense_model(MODEL)
    damage, defaults = checked_report(client, x, expected, "cpu", LOG)["warnings"]
    assert ".log: line " in damage and "could not be read" in damage
    assert "2 of 2 tasks run with their defaults" in defaults


@pytest.mark.parametrize("target", ["opencl:9", pytest.param("cuda:9", marks=needs_toolkit)])
def test_a_missing_device_is_told_in_the_commands_words(client, target, stand_in):
    x, _ = one_layer()
    message, hint = call(client, x, target, status=NO_DEVICE).stderr.splitlines()
    told = autotune("run", MODEL, "--target", target, status=3).stderr
    assert f"there is no device {target}" in message and message in told and hint in told


def test_it_shares_a_program_with_a_built_library():
    dense_model(MODEL)
    autotune("build", MODEL, "-o", "out", "--no-check")
    flags = ["-Iout", "-Lout", "-lmodel", "-Wl,-rpath,out"]
    assert subprocess.run([compiled(PROGRAMS / "two_libraries.c", "./program", *flags)]).returncode == 0
    both = '#include "model.h"\n#include "autotune.h"\n'
    compiler = ["c++", "-xc++", "-", "-fsyntax-only", "-Wall", "-Werror", "-Iout", f"-I{BUILD}/include"]
    subprocess.run(compiler, input=both, text=True, check=True)


def test_it_exports_the_functions_of_its_header_and_no_others():
    declared = set(
        re.findall(
            r"\b(autotune_\w+)\((?:void|const|autotune_\w+\*)", (BUILD / "include/autotune.h").read_text()
        )
    )
    listed = subprocess.check_output(
        ["nm", "-D", "--defined-only", "-j", BUILD / "libautotune.so"], text=True
    )
    assert set(listed.split()) - {"CreateEpFactories", "ReleaseEpFactory"} == declared


def test_the_manuals_example_runs():
    table, weights = noise(8, 4), noise(4, 4)
    s = Sketch(ids=np.zeros((1, 1), np.int64))
    name_axes(s.save(Path("encoder.onnx"), s.MatMul(s.Gather(table, "ids"), weights)), ids=[None, "tokens"])
    autotune("tune", "encoder.onnx", "--dim", "tokens=1..512", "--trials", 1)
    Path("main.c").write_text((ROOT / "docs/library.md").read_text().split("```")[1].removeprefix("c"))
    printed = subprocess.check_output([compiled("main.c", "./main")], text=True)
    assert float(printed) == pytest.approx((table[1] @ weights)[0], abs=1e-4)
