"""Times whole models beside ONNX Runtime and OpenVINO, in turns, with the same inputs and threads."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnxruntime
import openvino_peer
from catalogue import REFUSED, SHAPES, TEXT_INPUTS, Model, files_in, loadable_peer, peer, report, with_inputs
from check import worst_error
from seeded import with_weights
from turns import built, turn

LONG_TEXT = 512
COLUMNS = [
    "Model",
    "autotune",
    "ONNX Runtime",
    "OpenVINO",
    "Speed-up",
    "Of the limit",
    "Over untuned",
    "`tune` over `run`",
]


@dataclass
class Result:
    speed_up: float
    over_untuned: float
    peer_seconds: float


def entrants(places: list[Path], folder: Path) -> Iterator[tuple[str, Model]]:
    """By name. A model that only lacks its weights gets seeded ones, and MiniLM also races on a long text."""
    for path in files_in(places):
        if path.stem in REFUSED and not REFUSED[path.stem].endswith(".external"):
            continue
        weighted = with_weights(path, folder)
        session = loadable_peer(weighted, optimized=False)
        yield path.stem, with_inputs(weighted, session)
        if SHAPES.get(path.stem) == SHAPES["minilm"]:
            shapes = {name: [1, LONG_TEXT] for name in TEXT_INPUTS}
            yield f"{path.stem}_{LONG_TEXT}", with_inputs(weighted, session, shapes=shapes)


def peers_of(model: Model, threads: int) -> list[Callable[[], object]]:
    calls: list[Callable[[], object]] = [partial(peer(model.path, threads).run, None, model.inputs)]
    try:
        calls.append(openvino_peer.openvino_call(model.path, model.inputs, threads))
        calls[-1]()
    except Exception as error:  # its errors have no other common base
        print(f"OpenVINO cannot run {model.path.stem}: {str(error).strip().splitlines()[-1]}", flush=True)
        del calls[1:]
    return calls


def race(name: str, model: Model, log: Path, arguments: argparse.Namespace, limit: float) -> Result:
    flags = ["--log", log, "--strict", "--math", "float32"]
    printed = None
    if not log.exists():
        printed = report("tune", model.path, *model.tuning_flags(), "--time", arguments.time, "--log", log)
    facts = report("run", model.path, *model.tuning_flags(), *flags)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tasks = report("extract", model.path, *model.tuning_flags(), "-o", folder / "tasks.json")["tasks"]
        if worst_error(model, folder, flags) > 1:
            raise SystemExit(f"{name}: the outputs differ from ONNX Runtime's")
        peers = peers_of(model, int(facts["target"].split("/")[-2].removesuffix("t")))
        with (
            built(model, folder / f"untuned_{name}", "--no-check") as untuned,
            built(model, folder / f"tuned_{name}", "--no-check", *flags) as tuned,
        ):
            rounds = [[turn(call) for call in (untuned, tuned, *peers)] for _ in range(arguments.rounds)]
    _, ours, *theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    faster = 2 + theirs.index(min(theirs))
    low, middle, high = statistics.quantiles([times[faster] / times[1] for times in rounds])
    gain = statistics.median(times[0] / times[1] for times in rounds)
    measured = printed and printed["measured"]
    cells = [
        f"`{name}`",
        *(f"{1e3 * each:.3g} ms" for each in (ours, *theirs)),
        *[""] * (2 - len(theirs)),
        f"{middle:.2f}x ({low:.2f} to {high:.2f})",
        f"{sum(task['flops'] * task['count'] for task in tasks) / ours / limit:.0%}",
        f"{gain:.2f}x",
        f"{measured['seconds'] / facts['seconds']:.2f}" if measured else "",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return Result(middle, gain, min(theirs))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench/models", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("--time", default="60s", help="tune each for this long (default: 60s)")
    parser.add_argument("--rounds", type=int, default=21, help="turns of each side (default: 21)")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    parser.add_argument("--roofline", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    limit = float(subprocess.run(arguments.roofline, capture_output=True, check=True).stdout)
    print(
        f"ONNX Runtime {onnxruntime.__version__} and OpenVINO {openvino_peer.VERSION} on {device['model']}, "
        f"{device['threads']} threads, whose multiply-add limit is {limit / 1e9:.0f} GFLOP/s"
    )
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        results = [
            race(name, model, logs / f"{name}.log", arguments, limit)
            for name, model in entrants(arguments.models, Path(scratch))
        ]
    if slow := [result for result in results if result.peer_seconds > 1e-3]:
        speed_up = statistics.geometric_mean(result.speed_up for result in slow)
        gain = statistics.geometric_mean(result.over_untuned for result in slow)
        print(f"Geometric mean of those over 1 ms: {speed_up:.2f}x, and {gain:.2f}x over untuned")


if __name__ == "__main__":
    main()
