"""The models that are checked and raced, with inputs for them, and the two ways to run one."""

import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from library import Array

ROOT = Path(__file__).resolve().parents[2]
EXECUTABLE = os.environ.get("AUTOTUNE", str(ROOT / "build" / "autotune"))

TEXT_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
# For the dimensions that a model leaves open; any others are 1.
SHAPES: dict[str, dict[str, list[int]]] = {
    "ppocr_v3_det": {"x": [1, 3, 640, 640]},
    "swift_f0_op20": {"input_audio": [1, 16000]},
    "silero_vad_op18": {"input": [1, 576], "state": [2, 1, 128]},
    "tiny_transformer": {name: [3, 7] for name in TEXT_INPUTS},
    "minilm": {name: [1, 128] for name in TEXT_INPUTS},
    "minilm_int8": {name: [1, 64] for name in TEXT_INPUTS},
}
# The tokens in a call, and those before them.
CACHED = {"smollm2_cached": (1, 127), "smollm2_int4": (16, 16), "smollm2_int4_pruned": (1, 127)}
DIMS = {
    model: {
        "sequence_length": new,
        "past_sequence_length": past,
        "total_sequence_length": past + new,
        "kv_cache_dim": 64,
    }
    for model, (new, past) in CACHED.items()
}
SCALARS = {"silero_vad_op18": {"sr": 16000}}
VOCABULARIES = {"tiny_transformer": 18, "minilm": 30000, "whisper_decoder": 50000, "smollm2": 49000}
VOCABULARIES |= {"minilm_int8": 30000, "smollm2_int4": 49000, "smollm2_int4_pruned": 49000}
# The shared models that `run` refuses, and what its error must name. Every other model must run.
REFUSED = {
    "maskrcnn_weightless": "Loop",
    "mobilenetv2_weightless": "mobilenetv2.external",
    "yolox_nano_nms": "NonMaxSuppression",
}
FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def autotune(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([EXECUTABLE, *map(str, words)], capture_output=True, text=True)


def report(*words: object) -> Any:
    result = autotune(*words, "--json")
    if result.returncode != 0:
        raise SystemExit(f"{result.stderr}autotune {words[0]} ended with status {result.returncode}")
    return json.loads(result.stdout)


def peer(model: Path | bytes, threads: int = 0, *, optimized: bool = True, exact: bool = False) -> Any:
    """Unless it is `exact`, its sums of bytes may saturate on an x86 without VNNI."""
    onnxruntime.set_default_logger_severity(4)
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimized else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def loadable_peer(model: Path | bytes, *, optimized: bool = True, exact: bool = False) -> Any:
    """ONNX Runtime's rewriting fails on some valid models, so this asks for less of it until they load."""
    problem = ""
    for optimizes, is_exact in dict.fromkeys([(optimized, exact), (optimized, False), (False, False)]):
        try:
            session = peer(model, optimized=optimizes, exact=is_exact)
        except Exception as error:  # its errors have no other common base
            problem = str(error).strip()
            continue
        if problem:
            way = "with sums that may saturate" if optimizes else "unoptimised"
            print(f"ONNX Runtime runs {way}, as it cannot load the model otherwise: {problem}", flush=True)
        return session
    raise SystemExit(f"ONNX Runtime cannot load the model, so there is nothing to compare with: {problem}")


def is_optimized(session: Any) -> bool:
    level = session.get_session_options().graph_optimization_level
    return bool(level != onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)


@dataclass
class Model:
    path: Path
    inputs: dict[str, Array]

    def tuning_flags(self) -> list[str]:
        return [
            f"--shape={name}={'x'.join(map(str, array.shape))}" if array.ndim else f"--value={name}={array}"
            for name, array in self.inputs.items()
        ]

    def input_flags(self, folder: Path) -> list[str]:
        for position, array in enumerate(self.inputs.values()):
            np.save(folder / f"input{position}.npy", array)
        return [f"--input={name}={folder}/input{position}.npy" for position, name in enumerate(self.inputs)]

    def run(self, folder: Path, flags: list[object]) -> tuple[Any, list[Array]]:
        """Returns the report and the outputs."""
        run = report("run", self.path, *self.input_flags(folder), "--output", folder, "--repeat", 1, *flags)
        return run, [np.load(folder / f"{position}.npy") for position in range(len(run["outputs"]))]


def like_print(random: Any, shape: list[int]) -> Array:
    """In plain noise a text detector finds nothing, and its output is then all rounding error."""
    height, width = shape[-2:]
    strokes = np.kron(random.random((height // 4, width // 2)) < 0.4, np.ones((4, 2)))
    in_line = (np.arange(height) % 48 < 16)[:, None]
    return np.broadcast_to(2 - 4 * strokes * in_line, shape).astype(np.float32)


def made_up(model: str, declared: Any, seed: int, shapes: dict[str, list[int]] | None = None) -> Array:
    random = np.random.default_rng(seed)
    shape = (shapes or SHAPES.get(model, {})).get(declared.name) or [
        n if isinstance(n, int) else DIMS.get(model, {}).get(n, 1) for n in declared.shape
    ]
    if declared.name in SCALARS.get(model, {}):
        return np.array(SCALARS[model][declared.name], np.int64)
    if model == "ppocr_v3_det":
        return like_print(random, shape)
    if declared.type in FLOAT_TYPES:
        return random.uniform(0, 1, shape).astype(FLOAT_TYPES[declared.type])
    if declared.name == "attention_mask":
        share = 1 if model in CACHED else 0.8
        return (np.arange(shape[-1]) < share * shape[-1]) * np.ones(shape, np.int64)
    return random.integers(0, VOCABULARIES.get(model, 2) if declared.name == "input_ids" else 2, shape)


def with_inputs(path: Path, session: Any, seed: int = 0, shapes: dict[str, list[int]] | None = None) -> Model:
    return Model(path, {port.name: made_up(path.stem, port, seed, shapes) for port in session.get_inputs()})


def require_refusal(path: Path) -> None:
    cause = REFUSED[path.stem]
    shapes = {name: np.empty(shape) for name, shape in SHAPES.get(path.stem, {}).items()}
    result = autotune("run", path, *Model(path, shapes).tuning_flags())
    if result.returncode != 2 or cause not in result.stderr:
        raise SystemExit(
            f"{path.stem}: expected a refusal that names {cause}; if it now runs, take it out of REFUSED\n"
            f"exit status {result.returncode}: {result.stderr}"
        )
    print(f"{path.stem}: refused for {cause}, as expected", flush=True)


def files_in(places: list[Path]) -> list[Path]:
    """These files, and the models in these folders."""
    return [
        path for place in places for path in (sorted(place.glob("*.onnx")) if place.is_dir() else [place])
    ]


def runnable(places: list[Path]) -> Iterator[Model]:
    """Of these files and the files in these folders, all but those in REFUSED, whose refusal it checks."""
    for path in files_in(places):
        if path.stem in REFUSED:
            require_refusal(path)
            continue
        yield with_inputs(path, loadable_peer(path, optimized=False))
