"""Times whole models beside ONNX Runtime's CPU provider, in turns, with the same inputs and threads."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import onnxruntime
from catalogue import Model, peer, report, runnable
from check import worst_error

ROUNDS = 3
SECONDS_A_ROUND = 1


def peers_time(model: Model, threads: int) -> float:
    """With a session of its own, so that no thread of it spins while we are timed."""
    session = peer(model.path, threads)
    times: list[float] = []
    while len(times) < 6 or sum(times[3:]) < SECONDS_A_ROUND:
        start = time.perf_counter()
        session.run(None, model.inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def race(model: Model, log: Path, seconds: str) -> tuple[float, float]:
    if not log.exists():
        report("tune", model.path, *model.tuning_flags(), "--time", seconds, "--log", log)
    with tempfile.TemporaryDirectory() as folder:
        if worst_error(model, Path(folder), ["--log", log, "--strict"]) > 1:
            raise SystemExit(f"{model.path.stem}: the outputs differ from ONNX Runtime's")
        words = ["run", model.path, *model.input_flags(Path(folder))]
        rounds = []
        for _ in range(ROUNDS):
            tuned = report(*words, "--log", log, "--strict")
            theirs = peers_time(model, int(tuned["target"].split("/")[-2].removesuffix("t")))
            rounds.append((tuned["seconds"], theirs, report(*words)["seconds"]))
    ours, theirs, untuned = (statistics.median(times) for times in zip(*rounds, strict=True))
    ratios = sorted(their / our for our, their, _ in rounds)
    times = " | ".join(f"{1e3 * each:.3g} ms" for each in (untuned, ours, tuned["promised_seconds"], theirs))
    print(
        f"| `{model.path.stem}` | {times} | {theirs / ours:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f}) |",
        flush=True,
    )
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench/onnxruntime", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--time", default="60s", help="tune each for this long (default: 60s)")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    arguments = parser.parse_args()
    models = list(runnable(arguments.models))
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    print(f"ONNX Runtime {onnxruntime.__version__} on {device['model']}, {device['threads']} threads")
    print("| Model | Untuned | Tuned | Promised | ONNX Runtime | Speed-up |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        results = [race(model, logs / f"{model.path.stem}.log", arguments.time) for model in models]
    if ratios := [theirs / ours for ours, theirs in results if theirs > 1e-3]:
        print(f"Geometric mean of those over 1 ms: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
