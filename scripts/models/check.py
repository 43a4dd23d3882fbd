"""Compares whole models' outputs with ONNX Runtime's, untuned and then tuned, and builds each.

One flipped rounding spreads through a quantised model. So its limit is how far ONNX Runtime's optimised and
unoptimised runs lie apart, and each of its quantised operators is also compared alone. Where
MatMulNBits rounds its activations, the limit is at least what that rounding changes.
"""

import argparse
import atexit
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
from catalogue import EXECUTABLE, Model, is_optimized, loadable_peer, report, runnable, with_inputs
from library import Array
from operators import is_quantized, operators_agree, with_float_activations

# The error that is allowed under each --math, as a share of an output's norm.
LIMITS = {"float32": 1e-4, "tf32": 1e-2, "bfloat16": 8e-2, "float16": 1e-2}
INPUTS = 4


def relative_error(ours: Array, theirs: Array, least_norm: float = 1e-30) -> float:
    """As a share of the second's norm. Infinite for another shape, or a NaN."""
    if ours.shape != theirs.shape:
        return float("inf")
    error = np.linalg.norm(ours.astype(float) - theirs) / max(
        float(np.linalg.norm(theirs.astype(float))), least_norm
    )
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def distance(first: list[Array], second: list[Array]) -> float:
    return max(itertools.starmap(relative_error, zip(first, second, strict=True)))


def quantized_error(path: Path, folder: Path, flags: list[object], inputs: int) -> float:
    """How far we get from the nearer of the peer's two runs, as a share of how far those get apart."""
    sessions = [loadable_peer(path, exact=True), loadable_peer(path, exact=True, optimized=False)]
    if not is_optimized(sessions[0]):
        print(f"{path.stem}: the whole model has no limit, so only its operators are compared", flush=True)
        return 0
    # A MatMulNBits is the same kernel in both runs, so they would show nothing of its rounding.
    unrounded = with_float_activations(path)
    sessions += [loadable_peer(unrounded)] if unrounded else []
    rows = []
    for seed in range(inputs):
        model = with_inputs(path, sessions[0], seed)
        run, ours = model.run(folder, flags)
        optimized, *others = (session.run(None, model.inputs) for session in sessions)
        spreads = [distance(other, optimized) for other in others]
        rows.append([distance(ours, optimized), distance(ours, others[0]), *spreads])
    errors = np.array(rows)
    worst = errors.max(0)
    print(
        f"{path.stem}: at worst {worst[0]:.2g} from ONNX Runtime optimised and {worst[1]:.2g} from it "
        f"unoptimised, which are {worst[2]:.2g} apart",
        *(f"(the limit is {spread:.2g}, by which accuracy level 0 differs)" for spread in worst[3:]),
        flush=True,
    )
    return float(errors[:, :2].min(1).max() / max(*worst[2:], LIMITS[run["math"]]))


def worst_error(model: Model, folder: Path, flags: list[object], inputs: int = INPUTS) -> float:
    """As a share of what is allowed. That is float16's limit in a float16 output, and nothing in integers."""
    if is_quantized(model.path):
        return quantized_error(model.path, folder, flags, inputs)
    run, outputs = model.run(folder, flags)
    if run["math"] != flags[flags.index("--math") + 1]:
        print(f"{model.path.stem}: --math changed nothing, so the limit is float32's", flush=True)
    shares: list[float] = []
    for ours, theirs in zip(outputs, loadable_peer(model.path).run(None, model.inputs), strict=True):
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
        shares = [worst_error(model, folder, flags, arguments.inputs)]
        if math == "float32" and is_quantized(model.path) and not operators_agree(model, folder, flags):
            shares = [np.inf]
        assert not arguments.stand_in or has_launched_a_graph()
        if arguments.time or arguments.trials:
            flags += ["--log", folder / "log"]
            limit = budget_of(model, folder, arguments)
            tasks = report("tune", model.path, *model.tuning_flags(), *limit, *flags)["tasks"]
            assert [task["name"] for task in tasks if task["failures"]] == [], "a trial failed"
            shares.append(worst_error(model, folder, [*flags, "--strict"], arguments.inputs))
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
    parser.add_argument(
        "--inputs", type=int, default=INPUTS, help=f"of a quantised model (default: {INPUTS})"
    )
    parser.add_argument("--no-build", action="store_true", help="only run them")
    arguments = parser.parse_args()
    if arguments.inputs < 1:
        parser.error("it takes at least one input")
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
