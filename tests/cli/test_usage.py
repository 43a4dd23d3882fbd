"""Help, the workload schema, and the refusal of bad input before any work."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import pytest
from harness import EXAMPLES, SMALL_TASKS, autotune, load_schema, validator, write_workload

CONV, MATMUL = SMALL_TASKS
MALFORMED = {
    "strides": CONV | {"strides": 2},
    "output_pad": CONV | {"output_pad": 0},
    "layout": CONV | {"layout": "HWCN"},
    "size": CONV | {"size": [1, 3, 8, 8]},
    "pad": CONV | {"pad": -1},
    "m": MATMUL | {"m": 0},
    "k": MATMUL | {"k": "many"},
    "dtype": MATMUL | {"dtype": "int4"},
    "epilogue": MATMUL | {"epilogue": [{"op": "relu", "alpha": 1}]},
}
IMPOSSIBLE = {
    "kernel": CONV | {"kernel": 17},
    "groups": CONV | {"groups": 5},
    "n": MATMUL | {"m": 5_000_000, "n": 6_000_000},
}


def test_each_command_has_an_example_that_it_accepts() -> None:
    commands = re.findall(r"^  (\w+) ", autotune("--help").stdout.split("Commands:")[1], re.MULTILINE)
    assert {"tune", "resume", "analyze", "best", "prune"} <= set(commands)
    for name in commands:
        example = shlex.split(autotune(name, "--help").stdout.split("Example:")[1])
        assert example[:2] == ["autotune", name]
        if len(example) > 2:
            # The flags are understood: the only complaint is that the example's file is not here.
            told = autotune(*example[1:], status=2).stderr
            assert re.search(r"(resnet50|cat)\.\w+: .*no such", told, re.IGNORECASE), told


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["tuen"], 'did you mean "tune"?'),
        (["tune", "small.json", "--time", "soon"], "--time"),
        (["tune", "small.json", "--trials", "0"], "--trials"),
        (["tune", "small.json", "--tuner", "best"], "xgb"),
        (["tune", "small.json", "--task", "dence"], "dense"),
        (["tune", "small.json", "--log", "small.json"], "small.json"),
        (["tune", "small.json", "--learn-from", "absent.log"], "absent.log"),
        (["resume", "absent.log"], "absent.log"),
    ],
)
def test_bad_usage_changes_nothing(arguments: list[str], told: str, workload: Path, tmp_path: Path) -> None:
    before = workload.read_bytes()
    assert told in autotune(*arguments, status=2).stderr
    assert list(tmp_path.iterdir()) == [workload]
    assert workload.read_bytes() == before


@pytest.mark.parametrize(("field", "task"), list((MALFORMED | IMPOSSIBLE).items()))
def test_a_bad_task_is_refused_by_file_task_and_field(
    field: str, task: dict[str, Any], tmp_path: Path
) -> None:
    path = write_workload(tmp_path / "bad.json", [task])
    result = autotune("tune", path, status=2)
    assert re.search(rf'bad\.json: task .*"{task["name"]}".*: {field}: ', result.stderr), result.stderr
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == [path]


def test_a_syntax_error_is_refused_by_line_and_column() -> None:
    assert "line 2, column 1" in autotune("tune", "-", stdin='{"tasks": [1,\n]}', status=2).stderr


def test_the_schema_accepts_the_examples_and_refuses_malformed_tasks() -> None:
    schema = validator("workload")
    examples = list(EXAMPLES.glob("*.json"))
    assert examples
    for example in examples:
        schema.validate(json.loads(example.read_text()))
    assert [field for field, task in MALFORMED.items() if schema.is_valid({"tasks": [task]})] == []


def test_the_schema_lists_the_epilogue_steps_that_the_program_has() -> None:
    told = autotune("tune", "-", stdin=json.dumps(MATMUL | {"epilogue": ["?"]}), status=2).stderr
    steps = told.split("the choices are ")[1].strip().split(", ")
    assert steps == load_schema("workload")["$defs"]["step_name"]["enum"]
