"""Tunes four layers with TVM's MetaSchedule and with autotune, and times the winners in turns."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LAYERS = HERE / "layers.json"
ROUNDS = 9
TRIALS = 320
SHARE_OF_TIME = 1 / 100


def report(*words: object) -> Any:
    command = [os.environ["AUTOTUNE"], *map(str, words), "--json"]
    return json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, check=True).stdout
    )


def peer_command(action: str, layer: dict[str, Any], folder: Path) -> list[str]:
    return [sys.executable, str(HERE / "peer.py"), action, json.dumps(layer), str(folder)]


def tune_peer(layer: dict[str, Any], folder: Path) -> float:
    """Returns its wall time. A finished run in the folder is used again."""
    finished = folder / "wall_seconds"
    if not finished.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        start = time.perf_counter()
        with (folder / "output").open("w") as output:
            subprocess.run(peer_command("tune", layer, folder), stdout=output, stderr=output, check=True)
        finished.write_text(str(time.perf_counter() - start))
    return float(finished.read_text())


@dataclass
class Run:
    log: Path
    line: int  # the winner's
    wall_seconds: float

    def time_winner(self) -> float:
        return float(report("replay", self.log, "--line", self.line)["fresh"]["seconds"])


def tune_ours(name: str, seconds: float, log: Path) -> Run:
    start = time.perf_counter()
    report(
        "tune", LAYERS, "--task", name, "--time", f"{round(seconds * 1e3)}ms", "--cache", "warm", "--log", log
    )
    wall_seconds = time.perf_counter() - start
    return Run(
        log, next(task["line"] for task in report("best", log)["tasks"] if task["name"] == name), wall_seconds
    )


def times_in_turns(layer: dict[str, Any], folder: Path, runs: list[Run]) -> list[list[float]]:
    """For each round, TVM's time and then each run's."""
    command = peer_command("time", layer, folder)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        assert peer.stdin and peer.stdout
        rounds = []
        for _ in range(ROUNDS):
            print(file=peer.stdin, flush=True)
            theirs = float(peer.stdout.readline())
            time.sleep(0.1)  # until its threads stop spinning
            rounds.append([theirs, *(run.time_winner() for run in runs)])
        return rounds


def speed_up(rounds: list[list[float]], column: int) -> tuple[float, str]:
    low, middle, high = statistics.quantiles([times[0] / times[column] for times in rounds])
    return middle, f"{middle:.2f}x ({low:.2f} to {high:.2f})"


def race(layer: dict[str, Any], folder: Path, scratch: Path) -> tuple[float, float]:
    """Returns the final speed-up and TVM's wall time."""
    name = layer["name"]
    wall_seconds = tune_peer(layer, folder)
    # A little is kept back for starting and leaving, which --time cannot see.
    early = tune_ours(name, 0.97 * SHARE_OF_TIME * wall_seconds, scratch / f"{name}-early.log")
    rounds = times_in_turns(layer, folder, [early, tune_ours(name, 60, scratch / f"{name}.log")])
    theirs, _, ours = (f"{1e6 * statistics.median(column):.0f} µs" for column in zip(*rounds, strict=True))
    final, final_text = speed_up(rounds, 2)
    early_text = f"{early.wall_seconds:.1f} s | {speed_up(rounds, 1)[1]}"
    print(
        f"| `{name}` | {wall_seconds:.0f} s | {theirs} | {early_text} | {ours} | {final_text} |", flush=True
    )
    return final, wall_seconds


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench/tvm", description=__doc__)
    parser.add_argument("workload", type=Path, help="the network on which our trials a second are counted")
    parser.add_argument(
        "--keep", type=Path, help="keep TVM's runs in this folder, and use any that are there"
    )
    layers = json.loads(LAYERS.read_text())["tasks"]
    names = [layer["name"] for layer in layers]
    parser.add_argument("--layer", action="append", choices=names, help="only this one; may be repeated")
    arguments = parser.parse_args()
    layers = [layer for layer in layers if layer["name"] in (arguments.layer or names)]
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    # Left alone, TVM takes half of an x86 machine's threads.
    os.environ.update(TVM_NUM_THREADS=str(device["threads"]), TVM_TRIALS=str(TRIALS))
    print(f"TVM {version('apache-tvm')} on {device['model']}, {device['threads']} threads")
    print(
        f"| Layer | TVM's {TRIALS} trials | Its kernel | Our short run | Speed-up | After 60 s | Speed-up |"
    )
    print("|---|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        results = [race(layer, (arguments.keep or scratch) / layer["name"], scratch) for layer in layers]
        network = report("tune", arguments.workload, "--time", "60s", "--log", scratch / "network.log")
    print(f"Geometric mean after 60 s: {statistics.geometric_mean(final for final, _ in results):.2f}x")
    theirs = TRIALS * len(results) / sum(seconds for _, seconds in results)
    ours = network["new_trials"] / network["elapsed_seconds"]
    name = arguments.workload.stem
    print(f"Trials a second: TVM {theirs:.2f}, autotune {ours:.1f} on {name}: {ours / theirs:.0f}x")


if __name__ == "__main__":
    main()
