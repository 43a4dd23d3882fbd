"""How far the provider's outputs lie from ONNX Runtime's own, as a share of what check.py allows."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from catalogue import loadable_peer
from check import LIMITS, distance, relative_error
from feeds import VOICES, Feed
from library import Array
from operators import is_quantized
from ranges import LEAST_NORM

DETECTORS = ("maskrcnn", "yolox")
# ONNX Runtime's own optimised and unoptimised runs of a voice are up to 1e-4 apart.
VOICE_LIMIT = 1e-3
KOKORO_EXCITATION = "/decoder/decoder/generator/Concat_3_output_0"
KOKORO_NOISE = (1, 22, 1 << 15)


def comparable(path: Path, folder: Path) -> Path:
    """The model itself, or for Kokoro a copy whose excitation is computed and then gives way to seeded noise.

    That holds angles, which a rounding flips from pi to -pi. So ONNX Runtime's optimised and unoptimised
    waveforms are about half their norm apart. Silence would not do, as the norms after it would see only
    the rounding of their own means.
    """
    if path.stem != "kokoro":
        return path
    model = onnx.load(path)
    graph = model.graph
    position = next(i for i, node in enumerate(graph.node) if KOKORO_EXCITATION in node.output)
    graph.node[position].output[0] = "excitation"
    constants = {
        "zero": np.float32(0),
        "origin": np.zeros(3, np.int64),
        "noise": np.random.default_rng(0).standard_normal(KOKORO_NOISE, np.float32),
    }
    graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    nodes = [
        onnx.helper.make_node("Shape", ["excitation"], ["extents"]),
        onnx.helper.make_node("Slice", ["noise", "origin", "extents"], ["enough_noise"]),
        onnx.helper.make_node("Mul", ["excitation", "zero"], ["silence"]),  # which keeps a NaN
        onnx.helper.make_node("Add", ["silence", "enough_noise"], [KOKORO_EXCITATION]),
    ]
    for node in reversed(nodes):
        graph.node.insert(position + 1, node)
    onnx.save(model, folder / path.name)
    return folder / path.name


def in_their_order(ours: list[Array], theirs: list[Array]) -> list[Array]:
    """Detections of nearly equal scores may change places, so each of theirs gets our nearest box."""
    if ours[0].shape != theirs[0].shape or not ours[0].size:
        return ours
    nearest = np.abs(theirs[0][:, None] - ours[0][None]).sum(-1).argmin(1)
    return [output[nearest] for output in ours]


def output_share(model: str, ours: Array, theirs: Array) -> float:
    if ours.dtype != theirs.dtype:
        return float("inf")
    if theirs.dtype.kind != "f":
        return 0 if np.array_equal(ours, theirs) else float("inf")
    limit = VOICE_LIMIT if model in VOICES else LIMITS[theirs.dtype.name]
    return relative_error(ours, theirs, LEAST_NORM if model == "ppocr_v3_det" else 1e-30) / limit


def quantized_share(path: Path, feeds: list[Feed], results: list[list[Array]]) -> float:
    """From the nearer of the peer's optimised and unoptimised runs, as a share of how far those get apart."""
    sessions = [loadable_peer(path, exact=True, optimized=optimized) for optimized in (True, False)]
    errors, spreads = [], [LIMITS["float32"]]
    for feed, ours in zip(feeds, results, strict=True):
        theirs = [session.run(None, feed) for session in sessions]
        errors.append(min(distance(ours, each) for each in theirs))
        spreads.append(distance(theirs[1], theirs[0]))
    return max(errors) / max(spreads)


def worst_share(path: Path, session: Any, feeds: list[Feed]) -> float:
    """Over 1 is a disagreement."""
    results = [session.run(None, feed) for feed in feeds]
    if is_quantized(path):
        return quantized_share(path, feeds, results)
    plain, shares = loadable_peer(path), []
    for feed, ours in zip(feeds, results, strict=True):
        theirs = plain.run(None, feed)
        ordered = in_their_order(ours, theirs) if path.stem.startswith(DETECTORS) else ours
        shares += [output_share(path.stem, *pair) for pair in zip(ordered, theirs, strict=True)]
    return max(shares)
