"""Compares whole models' outputs with ONNX Runtime's, untuned and then tuned, and builds each."""

import argparse
import atexit
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from catalogue import EXECUTABLE, Model, peer, report, runnable
from library import Array

# The error that is allowed under each --math, as a share of an output's norm.
LIMITS = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 8e-2, "float16": 1e-2}


def relative_error(ours: Array, theirs: Array, least_norm: float = 1e-30) -> float:
    """As a share of the second's norm. Infinite for another shape, or a NaN."""
    if ours.shape != theirs.shape:
        return float("inf")
    error = np.linalg.norm(ours.astype(float) - theirs) / max(
        float(np.linalg.norm(theirs.astype(float))), least_norm
    )
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def worst_error(model: Model, folder: Path, flags: list[object]) -> float:
    """As a share of what is allowed. That is float16's limit in a float16 output, and nothing in integers."""
    run = report("run", model.path, *model.input_flags(folder), "--output", folder, "--repeat", 1, *flags)
    if run["math"] != flags[flags.index("--math") + 1]:
        print(f"{model.path.stem}: --math changed nothing, so the limit is float32's", flush=True)
    shares: list[float] = []
    for position, theirs in enumerate(peer(model.path).run(None, model.inputs)):
        ours = np.load(folder / f"{position}.npy")
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f":
            shares.append(0 if np.array_equal(ours, theirs) else np.inf)
            continue
        error = relative_error(ours, theirs)
        shares.append(
            error / max(LIMITS[run["math"]], LIMITS["float16"] if theirs.dtype == np.float16 else 0)
        )
    return max(shares)


def is_built_and_checked(model: Model, folder: Path, flags: list[object]) -> bool:
    return bool(report("build", model.path, *model.tuning_flags(), "-o", folder / "built", *flags)["checked"])


def budget_of(model: Model, folder: Path, arguments: argparse.Namespace) -> list[object]:
    if arguments.time:
        return ["--time", arguments.time]
    tasks = report("extract", model.path, *model.tuning_flags(), "-o", folder / "workload.json")["tasks"]
    return ["--trials", arguments.trials * len(tasks)]


def has_launched_a_graph() -> bool:
    """On the stand-in, since this was last asked."""
    record = Path(os.environ["STAND_IN_FOLDER"], "graphs")
    events = record.read_text()
    record.unlink()
    return "launched" in events


def shares_of(model: Model, math: str, arguments: argparse.Namespace) -> list[float]:
    """Untuned, and then tuned if there is a budget."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags: list[object] = ["--target", arguments.target, "--math", math]
        shares = [worst_error(model, folder, flags)]
        assert not arguments.stand_in or has_launched_a_graph()
        if arguments.time or arguments.trials:
            flags += ["--log", folder / "log"]
            limit = budget_of(model, folder, arguments)
            tasks = report("tune", model.path, *model.tuning_flags(), *limit, *flags)["tasks"]
            assert [task["name"] for task in tasks if task["failures"]] == [], "a trial failed"
            shares.append(worst_error(model, folder, [*flags, "--strict"]))
        assert arguments.no_build or is_built_and_checked(model, folder, flags)
    return shares


def use_stand_in(architecture: int) -> None:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    libraries = [str(Path(EXECUTABLE).parent / "tests" / "stand_in"), os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
    os.environ.update(STAND_IN_FOLDER=folder, STAND_IN_ARCH=str(architecture))


def main() -> int:
    parser = argparse.ArgumentParser("scripts/check-models", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--time", help="tune each for this long (default: do not tune)")
    budget.add_argument("--trials", type=int, help="tune each for this many trials a task, on average")
    device = parser.add_mutually_exclusive_group()
    device.add_argument("--target", default="cpu")
    device.add_argument(
        "--stand-in", type=int, metavar="SM", help="use CUDA's stand-in, as this architecture"
    )
    parser.add_argument(
        "--math", nargs="+", choices=LIMITS, default=["float32"], help="check in each of these"
    )
    parser.add_argument("--no-build", action="store_true", help="only run them")
    arguments = parser.parse_args()
    if arguments.stand_in:
        use_stand_in(arguments.stand_in)
        arguments.target = "cuda"
    shares = []
    for model in runnable(arguments.models):
        for math in arguments.math:
            own = shares_of(model, math, arguments)
            text = ", tuned ".join(f"{share:.3f}" for share in own)
            print(f"{model.path.stem}, {math}: error {text} of the limit", flush=True)
            shares += own
    return 0 if shares and all(share <= 1 for share in shares) else 1


if __name__ == "__main__":
    raise SystemExit(main())
