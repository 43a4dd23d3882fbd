"""SmolLM2 reads a prompt and decodes greedily, with its cache in place: in a library, or in ONNX Runtime."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from library import Array, Library
from turns import SECONDS_TO_STOP_SPINNING

CACHE_ROWS = 512
SIZES = [
    "batch_size=1",
    "kv_cache_dim=64",
    "sequence_length=1..256",
    f"past_sequence_length=0..{CACHE_ROWS - 1}",
]
STATE = "present.*=past_key_values.*"

# From the arrays of a call's inputs, and the tokens before it, to the call and the logits that it will write.
Prepare: TypeAlias = Callable[[dict[str, Array], int], tuple[Callable[[], object], Array]]


@dataclass
class Reply:
    tokens: list[int]
    prompt_seconds: float
    token_seconds: float


class Conversation:
    """All its calls are prepared ahead, so that neither side pays for Python."""

    def __init__(self, prepare: Prepare, prompt: list[int], count: int) -> None:
        self.ids = [np.array([prompt], np.int64), *(np.zeros((1, 1), np.int64) for _ in range(count))]
        pasts = [0, *range(len(prompt), len(prompt) + count)]
        self.calls = [
            prepare({"input_ids": ids, "attention_mask": np.ones((1, past + ids.size), np.int64)}, past)
            for ids, past in zip(self.ids, pasts, strict=True)
        ]

    def reply(self) -> Reply:
        time.sleep(SECONDS_TO_STOP_SPINNING)
        tokens: list[int] = []
        times = [time.perf_counter()]
        for ids, (run, logits) in zip(self.ids, self.calls, strict=True):
            if tokens:
                ids[0, 0] = tokens[-1]
            run()
            tokens.append(int(logits[0, -1].argmax()))
            times.append(time.perf_counter())
        return Reply(tokens, times[1] - times[0], (times[-1] - times[1]) / (len(tokens) - 1))


def library_calls(library: Library) -> Prepare:
    def prepare(inputs: dict[str, Array], past: int) -> tuple[Callable[[], object], Array]:
        call = library.prepare(inputs, {"past_sequence_length": past})
        return call.run, call.outputs["logits"]

    return prepare


def peer_calls(session: Any) -> Prepare:
    """As ONNX Runtime's own generator does it: the past and the present are bound to one buffer."""
    pasts = [port.name for port in session.get_inputs() if port.name.startswith("past")]
    caches = {name: np.zeros((1, 3, CACHE_ROWS, 64), np.float32) for name in pasts}
    _, rows, vocabulary = session.get_outputs()[0].shape  # one row, if it gives only the last logits

    def prepare(inputs: dict[str, Array], _past: int) -> tuple[Callable[[], object], Array]:
        logits = np.empty((1, 1 if rows == 1 else inputs["input_ids"].size, vocabulary), np.float32)
        presents = {name.replace("past_key_values", "present"): cache for name, cache in caches.items()}
        binding = session.io_binding()
        for bind, arrays in (
            (binding.bind_input, inputs | caches),
            (binding.bind_output, {"logits": logits} | presents),
        ):
            for name, array in arrays.items():
                bind(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

        def run(_kept_alive: object = (inputs, caches)) -> None:
            session.run_with_iobinding(binding)

        return run, logits

    return prepare
