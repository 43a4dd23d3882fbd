"""Times ONNX Runtime through the provider beside ONNX Runtime alone, in turns and with the same threads.

Parts: `untuned` has no log. `tuned` tunes first: a voice from the workload that the provider writes, and any
other model from its file. `libraries` sets the provider beside the library that `autotune build` makes from
the same log. `opening` gives the time to open and the peak memory, with a warm cache, in new processes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import onnxruntime
from agreement import comparable, worst_share
from catalogue import ROOT, Model, files_in, peer, report
from feeds import TIMED_LENGTHS, VOICES, Feed, feeds_for, sentences
from provided import provided
from seeded import with_weights
from turns import SECONDS_A_TURN, SECONDS_TO_STOP_SPINNING, built

Runner: TypeAlias = Callable[[Feed], object]
BUILD = Path(os.environ.get("AUTOTUNE_BUILD_DIR", ROOT / "build"))
SHARED = ROOT.parent / "shared" / "data" / "models"


@dataclass
class Settings:
    threads: int
    rounds: int
    time: str
    logs: Path
    retune: bool
    scratch: Path


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def turn(call: Callable[[], object], *, once: bool) -> float:
    """Unlike turns.py's it may be a single call, since a voice's size must be new, and some are slow."""
    time.sleep(SECONDS_TO_STOP_SPINNING)
    times = [seconds_of(call)]
    while not once and sum(times) < SECONDS_A_TURN:
        times.append(seconds_of(call))
    return statistics.median_low(times)


def in_turns(path: Path, runners: Sequence[Runner], usual: Feed, rounds: int) -> list[list[float]]:
    """Each runner's time in each round. A voice gets a sentence of a new length in each."""
    is_voice = path.stem in VOICES
    feeds = sentences(path.stem, TIMED_LENGTHS[path.stem]) if is_voice else [usual] * rounds
    times: list[list[float]] = [[] for _ in runners]
    sides = list(zip(runners, times, strict=True))
    for feed in feeds:
        for run, own in sides:
            own.append(turn(partial(run, feed), once=is_voice))
        sides.reverse()
    return times


def speed_up(ours: list[float], theirs: list[float]) -> str:
    low, middle, high = statistics.quantiles([other / mine for mine, other in zip(ours, theirs, strict=True)])
    return f"{middle:.2f}x ({low:.2f} to {high:.2f})"


def milliseconds(times: list[float]) -> str:
    return f"{1e3 * statistics.median(times):.4g} ms"


def row(path: Path, *cells: str) -> None:
    print(f"| `{path.stem}` | {' | '.join(cells)} |", flush=True)


def warming_feeds(path: Path, session: Any) -> list[Feed]:
    """Only a voice meets more than one size."""
    feeds = feeds_for(path, session)
    return feeds if path.stem in VOICES else feeds[:1] * 3


def warmed(path: Path, open_it: Callable[[], Any]) -> tuple[Any, str]:
    """The session, and how long its opening and first runs took. Those include the compiles."""
    start = time.perf_counter()
    session = open_it()
    times = [time.perf_counter() - start]
    times += [seconds_of(partial(session.run, None, feed)) for feed in warming_feeds(path, session)]
    return session, ", ".join(f"{each:.2f}" for each in times) + " s"


def runners_of(*sessions: Any) -> list[Runner]:
    return [partial(session.run, None) for session in sessions]


def log_path(path: Path, settings: Settings) -> Path:
    return settings.logs / f"{path.stem}.{settings.threads}t.log"


def tuned_log(path: Path, usual: Feed, settings: Settings) -> Path:
    log = log_path(path, settings)
    if log.exists() and not settings.retune:
        return log
    subject: list[object] = [path, *Model(path, usual).tuning_flags()]
    if path.stem in VOICES:
        subject = [workload := log.with_suffix(".json")]
        workload.unlink(missing_ok=True)
        warmed(path, partial(provided, path, settings.threads, workload=workload))
    # A tuning that is cut short must not pass for a whole one in the next run.
    unfinished = settings.scratch / log.name
    report("tune", *subject, "--threads", settings.threads, "--time", settings.time, "--log", unfinished)
    log.write_bytes(unfinished.read_bytes())
    return log


def untuned(path: Path, settings: Settings) -> bool:
    plain, _ = warmed(path, partial(peer, path, settings.threads))
    session, start = warmed(path, partial(provided, path, settings.threads))
    theirs, ours = in_turns(path, runners_of(plain, session), feeds_for(path, plain)[0], settings.rounds)
    row(path, milliseconds(theirs), milliseconds(ours), speed_up(ours, theirs), start)
    return True


def tuned(path: Path, settings: Settings) -> bool:
    plain, _ = warmed(path, partial(peer, path, settings.threads))
    feeds = feeds_for(path, plain)
    log = tuned_log(path, feeds[0], settings)
    without_log, _ = warmed(path, partial(provided, path, settings.threads))
    session, start = warmed(path, partial(provided, path, settings.threads, log=log))
    theirs, before, ours = in_turns(path, runners_of(plain, without_log, session), feeds[0], settings.rounds)
    if (compared := comparable(path, settings.scratch)) != path:
        session = provided(compared, settings.threads, log=log)
    share = worst_share(compared, session, feeds)
    ratios = speed_up(ours, theirs), speed_up(before, theirs)
    row(path, milliseconds(theirs), milliseconds(ours), *ratios, f"{share:.3f}", start)
    return share <= 1


def libraries(path: Path, settings: Settings) -> bool:
    plain, _ = warmed(path, partial(peer, path, settings.threads))
    feeds = feeds_for(path, plain)
    log = tuned_log(path, feeds[0], settings)
    session, _ = warmed(path, partial(provided, path, settings.threads, log=log))
    flags = "--log", log, "--threads", settings.threads, "--no-check"
    with built(Model(path, feeds[0]), settings.scratch / f"built_{path.stem}", *flags) as call:
        runners = [*runners_of(plain, session), lambda _: call()]
        theirs, ours, library = in_turns(path, runners, feeds[0], settings.rounds)
    share = worst_share(path, session, feeds)
    ratios = speed_up(ours, library), speed_up(ours, theirs)
    row(path, milliseconds(library), milliseconds(ours), *ratios, f"{share:.3f}")
    return share <= 1


def opening(path: Path, settings: Settings) -> bool:
    """With the log that another part has left, if there is one."""
    logs = [log] if (log := log_path(path, settings)).exists() else []

    def figures(side: str) -> Any:
        words = [Path(__file__).with_name("opening.py"), side, path, settings.threads, *logs]
        return json.loads(subprocess.check_output([sys.executable, *map(str, words)]))

    names = figures("provider")  # which fills the cache
    rounds = [(figures("plain"), figures("provider")) for _ in range(settings.rounds)]
    for name in names:
        theirs, ours = (statistics.median(pair[side][name] for pair in rounds) for side in (0, 1))
        row(path, name, f"{theirs:.0f}", f"{ours:.0f}", f"{ours / theirs:.2f}")
    return True


@dataclass
class Part:
    measure: Callable[[Path, Settings], bool]
    columns: str
    models: list[Path]
    rounds: int = 11


FIRST_RUNS, ERROR = "Opening and first runs", "Error, of the limit"
RESNET = BUILD / "models" / "resnet50.onnx"
PARTS = {
    "untuned": Part(untuned, f"ONNX Runtime | Provider | Speed-up | {FIRST_RUNS}", [SHARED]),
    "tuned": Part(
        tuned,
        f"ONNX Runtime | Provider | Speed-up | Untuned | {ERROR} | {FIRST_RUNS}",
        [SHARED / "maskrcnn_weightless.onnx", SHARED / "yolox_nano_nms.onnx"]
        + [BUILD / "speech" / f"{voice}.onnx" for voice in VOICES],
    ),
    "libraries": Part(
        libraries,
        f"Library | Provider | Over the library | Over ONNX Runtime | {ERROR}",
        [RESNET, BUILD / "models" / "minilm.onnx"]
        + [BUILD / "quantized" / f"{name}.onnx" for name in ("resnet50_qdq_uint8", "minilm_int8")],
    ),
    "opening": Part(opening, "Figure | ONNX Runtime | Provider | Ratio", [RESNET], rounds=5),
}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench/provider", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument(
        "models", nargs="*", type=Path, help="files, or folders of them (default: the part's own)"
    )
    parser.add_argument("--threads", type=int, help="of both sides (default: one for each core)")
    parser.add_argument(
        "--rounds", type=int, help="turns of each side, but for a voice (default: 11; opening 5)"
    )
    parser.add_argument("--time", default="60s", help="tune each for this long (default: 60s)")
    parser.add_argument(
        "--logs",
        type=Path,
        default=BUILD / "provider-logs",
        help="kept and used again (default: %(default)s)",
    )
    parser.add_argument("--retune", action="store_true", help="replace the logs that are there")
    arguments = parser.parse_args()
    part = PARTS[arguments.part]
    places, rounds = arguments.models or part.models, arguments.rounds or part.rounds
    if missing := [str(place) for place in places if not place.exists()]:
        parser.error(
            f"there is no {', '.join(missing)}; scripts/fetch-models, -quantized and -speech get them"
        )
    if rounds < 2:
        parser.error("it takes at least two rounds")
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    threads = arguments.threads or int(device["threads"])
    arguments.logs.mkdir(parents=True, exist_ok=True)
    print(f"ONNX Runtime {onnxruntime.__version__} on {device['model']}, {threads} threads")
    print(f"| Model | {part.columns} |\n{'|---' * (part.columns.count('|') + 2)}|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        os.environ["AUTOTUNE_CACHE"] = f"{name}/cache"
        settings = Settings(threads, rounds, arguments.time, arguments.logs, arguments.retune, Path(name))
        results = [part.measure(with_weights(path, Path(name)), settings) for path in files_in(places)]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
