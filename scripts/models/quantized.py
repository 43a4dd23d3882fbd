"""Tunes quantised models, and times them beside the peers in turns, with the same files and threads.

`bfloat16` sets ResNet-50 under --math bfloat16 beside itself in float32.
"""

import argparse
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
import onnxruntime
from catalogue import ROOT, VOCABULARIES, peer, report, with_inputs
from check import distance, relative_error
from conversation import SIZES, STATE, Conversation, library_calls, peer_calls
from library import Array, Library, opened
from openvino_peer import VERSION, openvino_call
from ranges import padded_text
from turns import turn

# The seconds that each side took, round by round.
Times: TypeAlias = dict[str, list[float]]
INSTRUCTIONS = ["avx2", "avx_vnni", "avx512bw", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp", "i8mm"]
LENGTHS = [16, 64, 128, 256]
PROMPT_TOKENS = 256
DECODED_TOKENS = 32


def instructions() -> list[str]:
    return [name for name in INSTRUCTIONS if name in Path("/proc/cpuinfo").read_text().split()]


@dataclass
class Bench:
    build_dir: Path
    logs: Path
    seconds: int
    rounds: int
    threads: int

    def file(self, name: str) -> Path:
        return self.build_dir / "quantized" / name

    def tune(self, path: Path, log: Path, sizes: Sequence[str], flags: Sequence[str]) -> None:
        """Only the tasks that the log lacks, for their share of the time."""
        known = {task["task"]: task for task in report("best", log)["tasks"]} if log.exists() else {}
        # A few tasks' weights may fit a cache that the model's overflow, and a library is for one cache mode.
        cache = [f"--cache={task['target'].split('/')[-1]}" for task in known.values()][:1]
        tasks = report("extract", path, *sizes, "-o", self.logs / "workload.json", "--force")["tasks"]
        if new := [f"--task={task['name']}" for task in tasks if task["task"] not in known]:
            seconds = max(math.ceil(self.seconds * len(new) / len(tasks)), min(self.seconds, 5))
            print(f"Tuning {len(new)} of the {len(tasks)} tasks of {path.name} for {seconds} s", flush=True)
            report("tune", path, *sizes, *flags, *cache, *new, "--time", f"{seconds}s")

    @contextmanager
    def library(
        self, path: Path, family: str, sizes: Sequence[str] = (), *, state: str = "", math: str = "float32"
    ) -> Iterator[Library]:
        """The files of a family share a log."""
        log = self.logs / f"{family}.{self.threads}t.log"
        flags = [f"--log={log}", f"--threads={self.threads}", f"--math={math}"]
        if self.seconds:
            self.tune(path, log, sizes, flags)
        elif not log.exists():
            del flags[0]
        flags += [f"--state={state}"] if state else []
        with tempfile.TemporaryDirectory() as folder:
            manifest = report("build", path, *sizes, *flags, "-o", folder, "--no-check")
            if manifest["untuned"]:
                print(f"{path.name}: {manifest['untuned']} kernels are untuned", flush=True)
            with opened(Path(folder)) as library:
                yield library

    def race(self, calls: Mapping[str, Callable[[], object]]) -> Times:
        rounds = [{side: turn(call) for side, call in calls.items()} for _ in range(self.rounds)]
        return {side: [times[side] for times in rounds] for side in calls}


def speed_ups(ours: list[float], theirs: list[float]) -> list[float]:
    return [second / first for first, second in zip(ours, theirs, strict=True)]


def print_head(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_row(name: str, ours: list[float], rivals: list[list[float]], *rest: str) -> None:
    cells = [name, f"{1e3 * statistics.median(ours):.4g} ms"]
    for theirs in rivals:
        ratios = speed_ups(ours, theirs) if theirs else []
        cells.append(
            f"{1e3 * statistics.median(theirs):.4g} ms: {statistics.median(ratios):.2f}x "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
            if theirs
            else ""
        )
    print(f"| {' | '.join([*cells, *rest])} |", flush=True)


def race_cnn(family: str, bench: Bench) -> None:
    """OpenVINO refuses QOperator files, so those are set beside its time for the QDQ file."""
    kinds = [f"{form}_{activations}" for activations in ("uint8", "int8") for form in ("qdq", "qoperator")]
    calls: dict[str, Callable[[], object]] = {}
    errors = {}
    with ExitStack() as libraries:
        for kind in kinds:
            path = bench.file(f"{family}_{kind}.onnx")
            library = libraries.enter_context(bench.library(path, family))
            session = peer(path, bench.threads)
            inputs = with_inputs(path, session).inputs
            errors[kind] = distance(list(library.run(inputs).values()), session.run(None, inputs))
            calls |= {kind: library.prepare(inputs).run, f"peer {kind}": partial(session.run, None, inputs)}
            if kind.startswith("qdq"):
                calls[f"openvino {kind}"] = openvino_call(path, inputs, bench.threads)
        times = bench.race(calls)
    print_head("File", "autotune", "ONNX Runtime", "OpenVINO, on QDQ", "Outputs differ by")
    for kind in kinds:
        rivals = [times[f"peer {kind}"], times[f"openvino {kind.replace('qoperator', 'qdq')}"]]
        print_row(f"`{family}_{kind}`", times[kind], rivals, f"{errors[kind]:.2g}")


def race_minilm(bench: Bench) -> None:
    path = bench.file("minilm_int8.onnx")
    session, ratios = peer(path, bench.threads), []
    with bench.library(path, "minilm", ["--dim=batch_size=1", "--dim=sequence_length=1..256"]) as library:
        print_head("Tokens", "autotune", "ONNX Runtime", "Outputs differ by")
        for length in LENGTHS:
            inputs = padded_text((1, length), np.random.default_rng(length))
            error = distance(list(library.run(inputs).values()), session.run(None, inputs))
            times = bench.race(
                {"ours": library.prepare(inputs).run, "peer": partial(session.run, None, inputs)}
            )
            print_row(str(length), times["ours"], [times["peer"]], f"{error:.2g}")
            ratios.append(statistics.median(speed_ups(times["ours"], times["peer"])))
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}x")


def llama_seconds(bench: Bench, flash_attention: int, prompt: int, decoded: int) -> float:
    """Of a prompt, of which it gives only the last logits, or of each token after one."""
    depth = PROMPT_TOKENS if decoded else 0
    options = f"-t {bench.threads} -fa {flash_attention} -p {prompt} -n {decoded} -d {depth} -r 1 -o json"
    command = [str(bench.build_dir / "llama/bin/llama-bench"), "-m", str(bench.file("smollm2_q4_0.gguf"))]
    result = subprocess.run([*command, *options.split()], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return float(json.loads(result.stdout)[0]["avg_ns"]) / 1e9 / max(decoded, 1)


def faster_llama(bench: Bench, prompt: int, decoded: int) -> Callable[[], float]:
    """With flash attention or without."""
    settings = [partial(llama_seconds, bench, flash, prompt, decoded) for flash in (0, 1)]
    return min(settings, key=lambda seconds: seconds())


def bandwidth(parts: list[Array]) -> float:
    """Bytes a second, with a thread for each part. NumPy asks for huge pages, and reads with vectors."""
    with ThreadPoolExecutor(len(parts)) as threads:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            list(threads.map(np.max, parts))
            times.append(time.perf_counter() - start)
    return float(sum(part.nbytes for part in parts) / min(times))


def bytes_a_token(path: Path) -> int:
    """The products' weights and scales, and the cache as it is halfway through decoding."""
    graph = onnx.load(path).graph
    weights = {name for node in graph.node if node.op_type == "MatMulNBits" for name in node.input}
    caches = sum(port.name.startswith("past") for port in graph.input)
    rows = caches * 3 * (PROMPT_TOKENS + DECODED_TOKENS // 2)
    return sum(len(tensor.raw_data) for tensor in graph.initializer if tensor.name in weights) + rows * 64 * 4


def race_smollm2(bench: Bench) -> None:
    paths = {"all": bench.file("smollm2_int4.onnx"), "last": bench.file("smollm2_int4_pruned.onnx")}
    sizes = [f"--dim={size}" for size in SIZES]
    sizes += [
        f"--typical=sequence_length=1,{PROMPT_TOKENS}",
        f"--typical=past_sequence_length={PROMPT_TOKENS}",
    ]
    prompt = np.random.default_rng(0).integers(0, VOCABULARIES["smollm2"], PROMPT_TOKENS).tolist()
    memory = np.array_split(np.ones(1 << 30, np.uint8), bench.threads)
    sides: dict[str, Conversation] = {}
    rounds = []
    with ExitStack() as libraries:
        for logits, path in paths.items():
            library = libraries.enter_context(bench.library(path, "smollm2", sizes, state=STATE))
            for side, calls in (
                ("ours", library_calls(library)),
                ("peer", peer_calls(peer(path, bench.threads))),
            ):
                sides[f"{side} {logits}"] = Conversation(calls, prompt, DECODED_TOKENS)
                sides[f"{side} {logits}"].reply()  # to warm up
        llama = {
            "llama prompt": faster_llama(bench, PROMPT_TOKENS, 0),
            "llama token": faster_llama(bench, 0, DECODED_TOKENS),
        }
        for _ in range(bench.rounds):
            rounds.append(
                {side: seconds() for side, seconds in llama.items()} | {"bandwidth": bandwidth(memory)}
            )
            for side, conversation in sides.items():
                reply = conversation.reply()
                rounds[-1] |= {f"{side} prompt": reply.prompt_seconds, f"{side} token": reply.token_seconds}
    times = {side: [each[side] for each in rounds] for side in rounds[0]}
    print_head("Call", "autotune", "ONNX Runtime", "llama.cpp")
    for logits in paths:
        rivals = [times[f"peer {logits} prompt"], times["llama prompt"] if logits == "last" else []]
        print_row(f"a prompt of {PROMPT_TOKENS}, {logits} logits", times[f"ours {logits} prompt"], rivals)
    print_row("each token after it", times["ours all token"], [times["peer all token"], times["llama token"]])
    read, peak = bytes_a_token(paths["all"]), statistics.median(times["bandwidth"])
    share = read / statistics.median(times["ours all token"]) / peak
    print(f"A token reads {read / 1e6:.0f} MB, at {share:.0%} of the {peak / 1e9:.1f} GB/s of plain loads.")
    error = relative_error(*(sides[f"{side} all"].calls[0][1] for side in ("ours", "peer")))
    print(f"The prompt's logits differ by {error:.2g}.")


def race_bfloat16(bench: Bench) -> None:
    if "avx512_bf16" not in instructions():
        print("This CPU lacks avx512_bf16.")
        return
    path = bench.build_dir / "models" / "resnet50.onnx"
    inputs = with_inputs(path, peer(path)).inputs
    with bench.library(path, "bfloat16", math="bfloat16") as narrow, bench.library(path, "float32") as wide:
        error = distance(list(narrow.run(inputs).values()), list(wide.run(inputs).values()))
        times = bench.race({"narrow": narrow.prepare(inputs).run, "wide": wide.prepare(inputs).run})
    print_head("Model", "bfloat16", "float32", "Outputs differ by")
    print_row("`resnet50`", times["narrow"], [times["wide"]], f"{error:.2g}")


RACES: dict[str, Callable[[Bench], None]] = {
    "resnet50": partial(race_cnn, "resnet50"),
    "mobilenetv2": partial(race_cnn, "mobilenetv2"),
    "minilm": race_minilm,
    "smollm2": race_smollm2,
    "bfloat16": race_bfloat16,
}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench/quantized", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(RACES)} (default: all)")
    parser.add_argument(
        "--seconds", type=int, default=60, help="tune for so many, or with 0 not at all (default: 60)"
    )
    parser.add_argument("--threads", type=int, nargs="+", help="(default: 1, and for smollm2 also 2)")
    parser.add_argument("--rounds", type=int, default=5, help="turns of each side (default: 5)")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    parser.add_argument("--build-dir", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in RACES]:
        parser.error(f"there is no {', '.join(unknown)}; the names are {', '.join(RACES)}")
    if arguments.rounds < 1 or arguments.seconds < 0:
        parser.error("it takes at least one round, and no negative time")
    device = report("doctor", "--target", "cpu")["targets"][0]["device"]
    print(f"{device['model']}, with {', '.join(instructions())}")
    print(f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {VERSION}")
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        for name in arguments.names or RACES:
            for threads in arguments.threads or range(
                1, 1 + min(device["threads"], 2 if name == "smollm2" else 1)
            ):
                print(f"\n{name}, with --threads {threads}", flush=True)
                RACES[name](Bench(arguments.build_dir, logs, arguments.seconds, arguments.rounds, threads))


if __name__ == "__main__":
    main()
