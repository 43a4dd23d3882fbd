"""Task keys are a released format: the shared models and workloads still give the keys of the release.

tests/released/keys-v1.txt is what autotune 0.1.0 gave. Under a command's arguments, each line is a task's
key, count and name. A line may change only if its task was wrong, since users' records of it are then lost.
A model may gain tasks.
"""

import json
import shlex

import pytest
from harness import ROOT, report, shared

PINS = {
    block.splitlines()[0]: block.splitlines()[1:]
    for block in (ROOT / "tests" / "released" / "keys-v1.txt").read_text().split("\n\n")
}


def tasks_of(arguments: str) -> list[str]:
    name, *flags = shlex.split(arguments)
    path = shared(name)
    if path.suffix == ".onnx":
        tasks = report("extract", path, *flags)["tasks"]
    else:
        written = json.loads(path.read_text())["tasks"]
        listed = report("space", path)["tasks"]
        tasks = [{"count": 1} | fields | task for fields, task in zip(written, listed, strict=True)]
    return sorted(f"{task['task']} {task['count']} {task['name']}" for task in tasks)


@pytest.mark.parametrize("arguments", PINS)
def test_the_keys_and_counts_are_the_releases(arguments: str) -> None:
    assert [task for task in tasks_of(arguments) if task in PINS[arguments]] == PINS[arguments]
