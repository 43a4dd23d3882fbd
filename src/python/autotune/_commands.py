"""The program's commands as functions. Each returns what `--json` prints, as plain data.

Any other flag is a keyword too: `--retry-failed` is `retry_failed=True`, and a list repeats its flag.
"""

import os
from collections.abc import Mapping, Sequence

from . import _program
from ._options import Dims, Math, Path, Paths, Shapes, Typical, Values, path_text, path_texts
from ._program import Report
from ._progress import Progress

_Value = Path | float | Mapping[str, object]
Option = _Value | Sequence[_Value] | None


def tune(
    model_or_workload: Path,
    *,
    time: str | float | None = None,
    trials: int | None = None,
    log: Path | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    typical: Typical | None = None,
    values: Values | None = None,
    threads: int | None = None,
    target: str | None = None,
    math: Math | None = None,
    exact: bool = False,
    progress: Progress = True,
    **options: Option,
) -> Report:
    """Searches for the fastest kernel of every task of an ONNX model or a workload.

    time: such as "90s" or "5m", or a number of seconds. With neither it nor `trials`, the search ends when
        more trials no longer pay.
    log: created or built on. By default it is the input's stem + ".log", in the current folder.
    dims: sizes of the model's open dimensions. A pair such as (1, 512) is a range, with both its ends.
    progress: True shows it on `sys.stderr`, False hides it, and a function is given each line.

    Ctrl-C stops the tuner and raises KeyboardInterrupt. All results so far are then in the log.
    """
    sizes = {"dims": dims, "shapes": shapes, "typical": typical, "values": values}
    limits = {"time": time, "trials": trials}
    named = {"log": log, "threads": threads, "target": target, "math": math, "exact": bool(exact)}
    files = [path_text("the model or workload", model_or_workload)]
    return _program.run("tune", files, {**sizes, **limits, **named, **options}, progress)


def resume(
    log: Path,
    *,
    time: str | float | None = None,
    trials: int | None = None,
    progress: Progress = True,
    **options: Option,
) -> Report:
    """Finishes an interrupted run from its log alone, or with a limit, tunes further."""
    limits = {"time": time, "trials": trials}
    return _program.run("resume", [path_text("log", log)], {**limits, **options}, progress)


def analyze(log: Paths, **options: Option) -> Report:
    """Counts the trials of one log or several by error code, and says whether the run was healthy."""
    return _program.run("analyze", path_texts("log", log), options)


def best(
    log: Paths,
    *,
    workload: Path | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    typical: Typical | None = None,
    values: Values | None = None,
    output: Path | None = None,
    **options: Option,
) -> Report:
    """Each task's best config. With `workload`, which may be a model, also its tasks that have none."""
    sizes = {"dims": dims, "shapes": shapes, "typical": typical, "values": values}
    named = {"workload": workload, "output": output}
    return _program.run("best", path_texts("log", log), {**sizes, **named, **options})


def extract(
    model: Path,
    *,
    output: Path | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    typical: Typical | None = None,
    values: Values | None = None,
    **options: Option,
) -> Report:
    """The tasks of an ONNX model, and whether `Model` takes it. Only with `output` is a workload written."""
    sizes = {"dims": dims, "shapes": shapes, "typical": typical, "values": values}
    named = {"output": os.devnull if output is None else output}
    report = _program.run("extract", [path_text("model", model)], {**sizes, **named, **options})
    return report | {"workload": None} if output is None else report


def compare(old: Path, new: Path, *, fail_over: str | None = None, **options: Option) -> Report:
    """Two logs' best times side by side. With `fail_over="5%"`, a slower or lost task raises CheckError."""
    if not isinstance(fail_over, str | None):  # 0.05 could be meant either way
        raise TypeError(f'fail_over must be text such as "5%", not {fail_over!r}')
    files = [path_text("old", old), path_text("new", new)]
    return _program.run("compare", files, {"fail_over": fail_over, **options})


def doctor(*, target: str | None = None, **options: Option) -> Report:
    """The targets, each with a `status` that says whether a kernel compiles, runs and is right on it."""
    return _program.run("doctor", [], {"target": target, **options})
