"""Making `kernel` tasks, and tuning them."""

from pathlib import Path
from typing import Any

from harness import autotune, trials, write_workload

WORKLOAD, LOG = Path("k.json"), Path("k.log")
SUFFIXES = {"c": "c", "cuda": "cu", "opencl": "cl"}


def array(name: str, role: str = "input", dtype: str = "float32", **more: object) -> dict[str, Any]:
    return {"name": name, "role": role, "dtype": dtype, "shape": [100], **more}


def kernel(
    source: str, modes: list[Any], arguments: list[Any], language: str = "c", **more: object
) -> dict[str, Any]:
    """A task whose function is k, and whose one knob is MODE."""
    path = Path(f"k.{SUFFIXES[language]}")
    path.write_text(source)
    task = {"name": "k", "op": "kernel", "language": language, "source": str(path), "entry": "k"}
    return {**task, "knobs": {"MODE": modes}, "arguments": arguments, **more}


def plain_kernel() -> dict[str, Any]:
    source = "void k(int* y) { for (int i = 0; i < 100; ++i) y[i * MODE % 100] = i * MODE % 100; }"
    return kernel(source, [1, 3, 7, 9], [array("y", "output", "int32")])


def tune_all(task: dict[str, Any], *flags: object) -> dict[Any, Any]:
    """Each mode's trial."""
    autotune("tune", write_workload(WORKLOAD, [task]), "--tuner", "grid", "--trials", 100, *flags)
    return {trial["config"]["MODE"]: trial for trial in trials(LOG)}


def errors(by_mode: dict[Any, Any]) -> dict[Any, int]:
    return {mode: trial["error_no"] for mode, trial in by_mode.items()}
