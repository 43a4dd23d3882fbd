"""Runs models whose state stays in place, each from one library, beside ONNX Runtime.

SmolLM2 reads a prompt and decodes greedily. Silero listens to a signal at both of its rates.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from catalogue import peer, report
from check import LIMITS, relative_error
from conversation import CACHE_ROWS, SIZES, STATE, Conversation, library_calls, peer_calls
from library import Array, Library, opened
from tokenizers import Tokenizer
from turns import SECONDS_TO_STOP_SPINNING

PROMPT = (
    "<|im_start|>system\nYou are a patient teacher who answers in full sentences.<|im_end|>\n"
    "<|im_start|>user\nHoney bees live in colonies of many thousands. One queen lays the eggs, the workers "
    "gather nectar and pollen from flowers, and the drones do little but eat. In winter the bees huddle in "
    "a ball and shiver to keep warm, living on the honey that they stored in summer. In spring the colony "
    "grows quickly, and it may swarm. Explain to a child, in a numbered list, how bees turn nectar into "
    "honey, and why they matter to farmers.<|im_end|>\n"
    "<|im_start|>assistant\n"
)
# Samples in a chunk, and those of the one before that come with it.
CHUNKS = {16000: (512, 64), 8000: (256, 32)}


def print_times(what: str, ours: list[float], theirs: list[float]) -> None:
    ratios = [second / first for first, second in zip(ours, theirs, strict=True)]
    cells = " | ".join(f"{1e3 * statistics.median(side):.4g} ms" for side in (ours, theirs))
    print(
        f"| {what} | {cells} | {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}) |",
        flush=True,
    )


def decodes_alike(path: Path, library: Library, session: Any, arguments: argparse.Namespace) -> bool:
    vocabulary = arguments.tokenizer or path.with_name("smollm2_tokenizer.json")
    tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
    prompt = tokenizer.encode(PROMPT).ids
    sides = [
        Conversation(calls, prompt, arguments.tokens)
        for calls in (library_calls(library), peer_calls(session))
    ]
    rounds = [[side.reply() for side in sides] for _ in range(1 + arguments.rounds)]
    ours, theirs = zip(*rounds[1:], strict=True)
    print_times(
        f"a prompt of {len(prompt)} tokens",
        *([reply.prompt_seconds for reply in side] for side in (ours, theirs)),
    )
    print_times(
        f"each of {arguments.tokens} tokens",
        *([reply.token_seconds for reply in side] for side in (ours, theirs)),
    )
    texts = {tuple(reply.tokens) for replies in rounds for reply in replies}
    print("\nThe tokens are the same:" if len(texts) == 1 else "\nThe tokens differ:")
    for tokens in texts:
        print(repr(tokenizer.decode(list(tokens))))
    return len(texts) == 1


def voice_like(rate: int, seconds: int = 3) -> Array:
    """A buzz with a vowel's resonances, which comes and goes, over faint noise."""
    times = np.arange(rate * seconds) / rate
    phase = 2 * np.pi * np.cumsum(120 + 25 * np.sin(5 * times)) / rate
    buzz = sum(
        np.sin(k * phase) * sum(1 / (1 + ((120 * k - peak) / 110) ** 2) for peak in (700, 1200, 2600))
        for k in range(1, 26)
    )
    noise = np.random.default_rng(0).normal(0, 0.002, times.shape)
    return np.asarray(0.1 * buzz * np.sin(7 * times).clip(0) + noise, np.float32)


def streams_alike(_path: Path, library: Library, session: Any, arguments: argparse.Namespace) -> bool:
    state = np.zeros((2, 1, 128), np.float32)

    def ours(inputs: dict[str, Array]) -> Callable[[], Array]:
        call = library.prepare(inputs | {"state": state})

        def run() -> Array:
            call.run()
            return call.outputs["output"]

        return run

    def theirs(inputs: dict[str, Array]) -> Array:
        output, state[:] = session.run(None, inputs | {"state": state})
        return np.asarray(output)

    def listen(calls: list[Callable[[], Array]]) -> tuple[float, Array]:
        """Returns the time of a chunk, and all that came of the stream."""
        time.sleep(SECONDS_TO_STOP_SPINNING)
        state[:] = 0
        start = time.perf_counter()
        outputs = [call() for call in calls]
        return (time.perf_counter() - start) / len(calls), np.concatenate([*outputs, state], None)

    errors = []
    for rate, (samples, context) in CHUNKS.items():
        windows = np.lib.stride_tricks.sliding_window_view(voice_like(rate), context + samples)[::samples]
        chunks = [{"input": window[None].copy(), "sr": np.array(rate, np.int64)} for window in windows]
        sides: list[list[Callable[[], Array]]] = [
            [ours(chunk) for chunk in chunks],
            [partial(theirs, chunk) for chunk in chunks],
        ]
        rounds = [[listen(calls) for calls in sides] for _ in range(arguments.rounds)]
        print_times(f"a chunk at {rate} Hz", *([turns[side][0] for turns in rounds] for side in (0, 1)))
        errors += [relative_error(first[1], second[1]) for first, second in rounds]
    print(f"\nThe worst error of a stream's outputs and last state is {max(errors):.2g}")
    return max(errors) <= LIMITS["float32"]


@dataclass
class Subject:
    sizes: list[str]
    typical: list[str]
    state: str
    is_alike: Callable[[Path, Library, Any, argparse.Namespace], bool]


SUBJECTS = {
    "smollm2_cached": Subject(
        SIZES, ["sequence_length=1,128", "past_sequence_length=128"], STATE, decodes_alike
    ),
    "silero_vad_op18": Subject(["batch=1", "sequence=288..576"], [], "stateN=state", streams_alike),
}


def measure(path: Path, log: Path, folder: Path, arguments: argparse.Namespace) -> bool:
    subject = SUBJECTS[path.stem]
    flags = [f"--dim={size}" for size in subject.sizes] + [f"--typical={size}" for size in subject.typical]
    if not arguments.untuned:
        if not log.exists():
            report("tune", path, *flags, "--time", arguments.time, "--log", log)
        flags.append(f"--log={log}")
    manifest = report("build", path, *flags, "--state", subject.state, "-o", folder, "--name", folder.name)
    threads = int(manifest["target"].split("/")[-2].removesuffix("t"))
    print(f"\n{path.stem}, with ONNX Runtime {onnxruntime.__version__} and {threads} threads")
    print("\n| Call | autotune | ONNX Runtime | Speed-up |\n|---|---|---|---|", flush=True)
    with opened(folder) as library:
        return subject.is_alike(path, library, peer(path, threads), arguments)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench/streaming", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=" or ".join(f"{name}.onnx" for name in SUBJECTS))
    parser.add_argument("--time", default="60s", help="tune each for this long (default: 60s)")
    parser.add_argument("--untuned", action="store_true", help="neither tune nor read a log")
    parser.add_argument("--logs", type=Path, help="keep the logs in this folder, and use any that are there")
    parser.add_argument("--rounds", type=int, default=9, help="turns of each side (default: 9)")
    parser.add_argument("--tokens", type=int, default=64, help="decode so many (default: 64)")
    parser.add_argument("--tokenizer", type=Path, help="(default: smollm2_tokenizer.json beside the model)")
    arguments = parser.parse_args()
    if unknown := [str(path) for path in arguments.models if path.stem not in SUBJECTS]:
        parser.error(f"the state of {', '.join(unknown)} is not known")
    if arguments.rounds < 1 or not 1 <= arguments.tokens <= CACHE_ROWS // 2:
        parser.error(f"it takes at least one round, and from 1 to {CACHE_ROWS // 2} tokens")
    with tempfile.TemporaryDirectory() as scratch:
        logs = arguments.logs or Path(scratch)
        logs.mkdir(exist_ok=True)
        results = [
            measure(path, logs / f"{path.stem}.streaming.log", Path(scratch) / path.stem, arguments)
            for path in arguments.models
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
