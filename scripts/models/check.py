"""Compares whole models' outputs with ONNX Runtime's, untuned and then tuned, and builds each."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from catalogue import Model, peer, report, runnable


def worst_error(model: Model, folder: Path, flags: list[object]) -> float:
    """As a share of what is allowed: 1e-4 of the output's norm, 1e-2 in float16, and nothing in integers."""
    report("run", model.path, *model.input_flags(folder), "--output", folder, "--repeat", 1, *flags)
    shares: list[float] = []
    for position, theirs in enumerate(peer(model.path).run(None, model.inputs)):
        ours = np.load(folder / f"{position}.npy")
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if theirs.dtype.kind != "f":
            shares.append(0 if np.array_equal(ours, theirs) else np.inf)
            continue
        error = np.linalg.norm(ours.astype(float) - theirs) / np.linalg.norm(theirs.astype(float))
        shares.append(error / (1e-2 if theirs.dtype == np.float16 else 1e-4))
    return float(np.nan_to_num(np.max(shares), nan=np.inf, posinf=np.inf))


def is_built_and_checked(model: Model, folder: Path, flags: list[object]) -> bool:
    return bool(report("build", model.path, *model.tuning_flags(), "-o", folder / "built", *flags)["checked"])


def budget_of(model: Model, folder: Path, arguments: argparse.Namespace) -> list[object]:
    if arguments.time:
        return ["--time", arguments.time]
    tasks = report("extract", model.path, *model.tuning_flags(), "-o", folder / "workload.json")["tasks"]
    return ["--trials", arguments.trials * len(tasks)]


def main() -> int:
    parser = argparse.ArgumentParser("scripts/check-models", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--time", help="tune each for this long (default: do not tune)")
    budget.add_argument("--trials", type=int, help="tune each for this many trials a task, on average")
    parser.add_argument("--target", default="cpu")
    arguments = parser.parse_args()
    shares = []
    for model in runnable(arguments.models):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            flags: list[object] = ["--target", arguments.target]
            own = [worst_error(model, folder, flags)]
            if arguments.time or arguments.trials:
                flags += ["--log", folder / "log"]
                limit = budget_of(model, folder, arguments)
                tasks = report("tune", model.path, *model.tuning_flags(), *limit, *flags)["tasks"]
                assert [task["name"] for task in tasks if task["failures"]] == [], "a trial failed"
                own.append(worst_error(model, folder, [*flags, "--strict"]))
            assert is_built_and_checked(model, folder, flags)
        print(
            f"{model.path.stem}: error {', tuned '.join(f'{share:.3f}' for share in own)} of the limit",
            flush=True,
        )
        shares += own
    return 0 if shares and all(share <= 1 for share in shares) else 1


if __name__ == "__main__":
    raise SystemExit(main())
