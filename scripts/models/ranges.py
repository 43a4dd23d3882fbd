"""Tunes a model once for a range of sizes, builds one library, and sets it beside ONNX Runtime.

Parts: `agree` compares outputs at random sizes, `race` times both in turns, `single` times the library beside
others that are each tuned for one size, and `memory` gives each side's peak resident memory.
"""

import argparse
import math
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnxruntime
from catalogue import VOCABULARIES, Model, like_print, peer, report
from check import LIMITS, relative_error
from library import Array, opened
from turns import turn

Size: TypeAlias = tuple[int, int]
PARTS = ["agree", "race", "single", "memory"]
# On the smallest page the detector finds nothing, and its output is rounding error around 0.
LEAST_NORM = 1e-2


def padded_text(size: Size, random: Any) -> dict[str, Array]:
    """The first text fills its row, and the others are shorter."""
    batch, length = size
    lengths = np.r_[length, random.integers(1, length + 1, batch - 1)]
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    ids = random.integers(0, VOCABULARIES["minilm"], size) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros(size, np.int64)}


def page(size: Size, random: Any) -> dict[str, Array]:
    return {"x": np.ascontiguousarray(like_print(random, [1, 3, *size]))}


def text_sizes(count: int) -> list[Size]:
    """The four corners, and the rest spread by ratio."""
    random = np.random.default_rng(0)
    drawn = [
        (int(math.exp(random.uniform(0, math.log(33)))), int(math.exp(random.uniform(0, math.log(513)))))
        for _ in range(count)
    ]
    return [(1, 1), (1, 512), (32, 1), (32, 512), *drawn][:count]


@dataclass
class Subject:
    flags: list[str]
    inputs: Callable[[Size, Any], dict[str, Array]]
    checked: list[Size]
    raced: list[Size]

    def inputs_at(self, size: Size) -> dict[str, Array]:
        return self.inputs(size, np.random.default_rng(size))


PAGES = [(32, 32), (32, 960), (96, 320), (160, 224), (320, 320), (480, 640), (640, 480), (736, 544)]
PAGES += [(960, 608), (960, 960)]
SUBJECTS = {
    "minilm": Subject(
        ["--dim=batch_size=1..32", "--dim=sequence_length=1..512"],
        padded_text,
        text_sizes(200),
        [(batch, length) for batch in (1, 8) for length in (7, 16, 33, 100, 257, 512)],
    ),
    "ppocr_v3_det": Subject(["--shape=x=1x3x32..960x32..960"], page, PAGES, PAGES),
}


def size_text(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def tuned_and_built(path: Path, flags: Sequence[object], seconds: str, log: Path, folder: Path) -> int:
    """Returns the number of threads."""
    if not log.exists():
        report("tune", path, *flags, "--time", seconds, "--log", log)
    manifest = report("build", path, *flags, "--log", log, "-o", folder, "--name", folder.name)
    if manifest["untuned"]:
        print(f"{log.name}: {manifest['untuned']} kernels are untuned or changed to fit", flush=True)
    return int(manifest["target"].split("/")[-2].removesuffix("t"))


def agrees(subject: Subject, folder: Path, session: Any) -> bool:
    errors: dict[Size, float] = {}
    with opened(folder) as library:
        for size in subject.checked:
            inputs = subject.inputs_at(size)
            pairs = zip(library.run(inputs).values(), session.run(None, inputs), strict=True)
            errors[size] = max(relative_error(ours, theirs, LEAST_NORM) for ours, theirs in pairs)
    worst = max(errors, key=lambda size: errors[size])
    wrong = [size_text(size) for size, error in errors.items() if error > LIMITS["float32"]]
    print(f"{len(subject.checked)} calls; the worst error is {errors[worst]:.2g}, at {size_text(worst)}")
    print("They differ at " + ", ".join(wrong) if wrong else "They agree at every size", flush=True)
    return not wrong


def speed_up(size: Size, ours: Callable[[], object], other: Callable[[], object], rounds: int) -> float:
    times = [(turn(ours), turn(other)) for _ in range(rounds)]
    ratio = statistics.median(second / first for first, second in times)
    cells = " | ".join(f"{1e3 * statistics.median(side):.3g} ms" for side in zip(*times, strict=True))
    print(f"| {size_text(size)} | {cells} | {ratio:.2f}x |", flush=True)
    return ratio


def print_race(rival: str, sizes: list[Size], ratio_at: Callable[[Size], float]) -> None:
    print(f"\n| Size | One library | {rival} | Speed-up |\n|---|---|---|---|")
    ratios = [ratio_at(size) for size in sizes]
    print(
        f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x; the lowest: {min(ratios):.2f}x",
        flush=True,
    )


def peak_megabytes(path: Path, folder: Path | None, threads: int, sizes: list[Size]) -> float:
    """What serving these adds to a process: with the library in `folder`, or else with ONNX Runtime."""

    def megabytes(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    all_inputs = [SUBJECTS[path.stem].inputs_at(size) for size in sizes]
    before = megabytes("VmRSS")
    if folder is None:
        session = peer(path, threads)
        for inputs in all_inputs:
            session.run(None, inputs)
    else:
        with opened(folder) as library:
            for inputs in all_inputs:
                library.run(inputs)
    return megabytes("VmHWM") - before


def print_memory(path: Path, folder: Path, threads: int) -> None:
    sizes = sorted(SUBJECTS[path.stem].raced, key=math.prod)
    print("\n| Peak resident memory | One library | ONNX Runtime |\n|---|---|---|")
    for served in (sizes[: len(sizes) // 2], sizes):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            peaks = [fresh.apply(peak_megabytes, (path, side, threads, served)) for side in (folder, None)]
        print(f"| up to {size_text(served[-1])} | {peaks[0]:.0f} MiB | {peaks[1]:.0f} MiB |", flush=True)


def measure(path: Path, logs: Path, scratch: Path, arguments: argparse.Namespace) -> bool:
    subject, folder = SUBJECTS[path.stem], scratch / f"ranged_{path.stem}"
    threads = tuned_and_built(path, subject.flags, arguments.time, logs / f"{path.stem}.ranges.log", folder)
    print(f"\n{path.stem}, with ONNX Runtime {onnxruntime.__version__} and {threads} threads", flush=True)
    session = peer(path, threads)
    is_right = "agree" not in arguments.parts or agrees(subject, folder, session)

    def against_peer(size: Size) -> float:
        inputs = subject.inputs_at(size)
        return speed_up(
            size, library.prepare(inputs).run, partial(session.run, None, inputs), arguments.rounds
        )

    def against_single(size: Size) -> float:
        inputs, name = subject.inputs_at(size), f"{path.stem}_{size_text(size)}"
        flags = Model(path, inputs).tuning_flags()
        tuned_and_built(path, flags, arguments.single_time, logs / f"{name}.log", scratch / name)
        with opened(scratch / name) as single:
            return speed_up(size, library.prepare(inputs).run, single.prepare(inputs).run, arguments.rounds)

    with opened(folder) as library:
        if "race" in arguments.parts:
            print_race("ONNX Runtime", subject.raced, against_peer)
        if "single" in arguments.parts:
            print_race("Tuned for the size", subject.raced, against_single)
    if "memory" in arguments.parts:
        print_memory(path, folder, threads)
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench/ranges", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=" or ".join(f"{name}.onnx" for name in SUBJECTS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="do only these")
    parser.add_argument("--time", default="60s", help="tune each range for this long (default: 60s)")
    parser.add_argument("--single-time", default="60s", help="and each single size (default: 60s)")
    parser.add_argument("--rounds", type=int, default=9, help="turns of each side at each size (default: 9)")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    arguments = parser.parse_args()
    if unknown := [str(path) for path in arguments.models if path.stem not in SUBJECTS]:
        parser.error(f"there are no ranges for {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        results = [measure(path, logs, Path(scratch), arguments) for path in arguments.models]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
