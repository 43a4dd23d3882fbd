"""Times whole models beside ONNX Runtime's CPU provider, in turns, with the same inputs and threads."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import onnxruntime
from catalogue import Model, peer, report, runnable
from check import worst_error
from library import opened

ROUNDS = 21
SECONDS_A_TURN = 0.08
SECONDS_TO_STOP_SPINNING = 0.1


@contextmanager
def built(model: Model, folder: Path, *flags: object) -> Iterator[Callable[[], object]]:
    """A call of the model's library. Like the peer, it is called from Python."""
    report("build", model.path, *model.tuning_flags(), "-o", folder, "--name", folder.name, *flags)
    with opened(folder) as library:
        yield library.prepare(model.inputs).run


def turn(call: Callable[[], object]) -> float:
    time.sleep(SECONDS_TO_STOP_SPINNING)
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS_A_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def race(model: Model, log: Path, seconds: str) -> tuple[float, float]:
    """Returns the speed-up and the peer's time."""
    if not log.exists():
        report("tune", model.path, *model.tuning_flags(), "--time", seconds, "--log", log)
    with tempfile.TemporaryDirectory() as name:
        folder, tuned_flags = Path(name), ["--log", log, "--strict", "--math", "float32"]
        if worst_error(model, folder, tuned_flags) > 1:
            raise SystemExit(f"{model.path.stem}: the outputs differ from ONNX Runtime's")
        facts = report("run", model.path, *model.input_flags(folder), *tuned_flags, "--repeat", 1)
        session = peer(model.path, int(facts["target"].split("/")[-2].removesuffix("t")))
        with (
            built(model, folder / f"untuned_{model.path.stem}") as untuned,
            built(model, folder / f"tuned_{model.path.stem}", *tuned_flags) as tuned,
        ):
            calls = (untuned, tuned, partial(session.run, None, model.inputs))
            rounds = [[turn(call) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times[side] for times in rounds) for side in (1, 2))
    gain = statistics.median(times[0] / times[1] for times in rounds)
    low, middle, high = statistics.quantiles([times[2] / times[1] for times in rounds])
    cells = " | ".join(
        f"{1e3 * each:.3g} ms" if each else "" for each in (facts["promised_seconds"], ours, theirs)
    )
    print(
        f"| `{model.path.stem}` | {cells} | {middle:.2f}x ({low:.2f} to {high:.2f}) | {gain:.2f}x |",
        flush=True,
    )
    return middle, theirs


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench/onnxruntime", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--time", default="60s", help="tune each for this long (default: 60s)")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    arguments = parser.parse_args()
    models = list(runnable(arguments.models))
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    print(f"ONNX Runtime {onnxruntime.__version__} on {device['model']}, {device['threads']} threads")
    print(
        "| Model | Promised | autotune | ONNX Runtime | Speed-up | Over untuned |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        results = [race(model, logs / f"{model.path.stem}.log", arguments.time) for model in models]
    if ratios := [ratio for ratio, theirs in results if theirs > 1e-3]:
        print(f"Geometric mean of those over 1 ms: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
