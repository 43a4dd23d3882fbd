"""Runs the executable named by $AUTOTUNE as a user would, and reads what it writes."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
PROGRAMS = ROOT / "tests" / "cli" / "programs"
EXECUTABLE = Path(os.environ.get("AUTOTUNE", ROOT / "build" / "autotune")).resolve()
SERVE = f"{shlex.quote(str(EXECUTABLE))} serve"
STAND_IN = EXECUTABLE.parent / "tests" / "stand_in"
SANITIZED = os.environ.get("AUTOTUNE_SANITIZED") == "true"  # set by scripts/sanitize
# Only a hang should reach it, however busy the machine.
TIMEOUT_SECONDS = 180

needs_toolkit = pytest.mark.skipif(
    not (STAND_IN / "libcuda.so.1").exists(), reason="there is no CUDA Toolkit"
)

BOARD = EXECUTABLE.parent / "aarch64" / "autotune"
BOARD_CC = BOARD.parent / "bin" / "aarch64-linux-gnu-gcc"
# With the libraries of Debian 11, whose glibc is 2.31.
QEMU_BOARD = ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(BOARD.parent / "debian-11")]
ON_BOARD = f"exec:{' '.join(QEMU_BOARD)} {BOARD} serve"
needs_board = pytest.mark.skipif(not BOARD.exists(), reason="scripts/build-device has not run")

SMALL_TASKS: list[dict[str, Any]] = [
    {"name": "conv", "op": "conv", "in_channels": 32, "out_channels": 48, "size": 14, "kernel": 3, "pad": 1},
    {
        "name": "dense",
        "op": "matmul",
        "m": 48,
        "n": 96,
        "k": 64,
        "constant_b": True,
        "epilogue": ["bias"],
        "count": 3,
    },
]


def shared(name: str) -> Path:
    """A real input from beside the project. Where it is absent the test is skipped, which fails under CI."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def copy_cases(name: str) -> None:
    """Into the working folder. Not with copytree, which would make that as read-only as ../shared may be."""
    source = shared(name)
    for path in source.rglob("*"):
        if path.is_file():
            copy = path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())


def command(*arguments: object) -> list[str]:
    return [str(EXECUTABLE), *map(str, arguments)]


def autotune(*arguments: object, stdin: str = "", status: int = 0) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        command(*arguments), input=stdin, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == status, result.stderr
    return result


def shell(line: str, status: int = 0) -> subprocess.CompletedProcess[str]:
    """For pipes, redirections and limits. The line calls the executable `autotune`."""
    script = f'autotune() {{ {shlex.quote(str(EXECUTABLE))} "$@"; }}\n{line}'
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == status, result.stderr
    return result


def report(*arguments: object, stdin: str = "", status: int = 0) -> Any:
    return json.loads(autotune(*arguments, "--json", stdin=stdin, status=status).stdout)


@contextmanager
def running(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    """In a process group of its own, as under a shell. If it outlives the block, it alone is killed."""
    with subprocess.Popen(
        command(*arguments),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def wait_for_trials(process: subprocess.Popen[str], log: Path, count: int) -> None:
    wait_until(lambda: process.poll() is not None or len(trials(log)) >= count, f"{log} has {count} trials")
    assert process.poll() is None, "the run ended early"


def processes_in(folder: Path) -> list[int]:
    """Those, other than this one, that work in the folder. Unlike parentage, that marks orphans too."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder:
                found.append(int(link.parent.name))
    return [pid for pid in found if pid != os.getpid()]


def contents(folder: Path = Path()) -> dict[str, bytes | None]:
    """Everything below a folder, to see that a command left it as it was."""
    return {str(path): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def write_workload(path: Path, tasks: list[dict[str, Any]]) -> Path:
    path.write_text(json.dumps({"version": 1, "tasks": tasks}))
    return path


def complete_lines(log: Path) -> bytes:
    text = log.read_bytes() if log.exists() else b""
    return text[: text.rfind(b"\n") + 1]


def records(log: Path) -> list[Any]:
    return [json.loads(line) for line in complete_lines(log).splitlines()]


def trials(log: Path) -> list[Any]:
    return [record for record in records(log) if record["type"] == "trial"]


def winners(*logs: Path) -> list[tuple[Any, ...]]:
    tasks = sorted(report("best", *logs)["tasks"], key=lambda task: task["name"])
    return [(task["name"], task["config"], task["seconds"], task["default_seconds"]) for task in tasks]


def load_schema(name: str) -> Any:
    return json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())


def validator(name: str) -> Draft202012Validator:
    schema = load_schema(name)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def check_log(log: Path, may_fail: bool = False) -> None:
    """Every line is whole and fits the schemas, no trial failed, and no config was tried twice."""
    assert complete_lines(log) == log.read_bytes()
    log_schema, workload_schema = validator("log"), validator("workload")
    for record in records(log):
        log_schema.validate(record)
        if record["type"] == "run":
            workload_schema.validate(record["workload"])
    assert may_fail or [trial for trial in trials(log) if trial["error_no"] != 0] == []
    tried = [
        (trial["task"], trial["target"], json.dumps(trial["config"], sort_keys=True)) for trial in trials(log)
    ]
    assert len(set(tried)) == len(tried)
