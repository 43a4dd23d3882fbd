"""Tasks in the language that their file is named for."""

from pathlib import Path
from typing import Any

from harness import (
    autotune,
    check_log,
    report,
    trials,
    write_workload,
)
from kernels import LOG, WORKLOAD, array

H100 = ("--target", "cuda:h100", "--compile")
TWICE = "y[i] = 2 * x[i]"
Y, X = array("y", "output"), array("x")
COUNT = {"name": "n", "dtype": "int32", "value": 100}
ONE_BLOCK = {"grid": [1], "block": [100]}
LANGUAGES = {".c": "c", ".cpp": "c++", ".f90": "fortran", ".f": "fortran", ".cu": "cuda", ".cl": "opencl"}


def scalar(dtype: str, value: float) -> dict[str, Any]:
    return {"name": "v", "dtype": dtype, "value": value}


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def task(file: str, source: str, arguments: list[Any], **more: object) -> dict[str, Any]:
    write(file, source)
    language = LANGUAGES[Path(file).suffix]
    fields: dict[str, Any] = {"name": Path(file).stem, "op": "kernel", "language": language, "source": file}
    if "launches" not in more:
        fields |= {"entry": "k", **(ONE_BLOCK if language in ("cuda", "opencl") else {})}
    return {**fields, "knobs": {"MODE": [1]}, "arguments": arguments, **more}


def tune(*tasks: dict[str, Any], flags: tuple[str, ...] = ()) -> list[Any]:
    """All their trials, none of which may fail."""
    autotune("tune", write_workload(WORKLOAD, list(tasks)), "--tuner", "grid", "--trials", 100, *flags)
    check_log(LOG)
    return trials(LOG)


def problems(*tasks: dict[str, Any], flags: tuple[str, ...] = ("--compile",), status: int = 1) -> list[str]:
    """Of each task, by compiling it alone."""
    found = report("space", write_workload(WORKLOAD, list(tasks)), *flags, status=status)["tasks"]
    return ["\n".join(each["problems"]) for each in found]


LOOP = "{ for (int i = 0; i < n; ++i) y[i] = 2 * x[i]; }"
