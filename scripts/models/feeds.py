"""Inputs for the provider's models: several for each, of differing sizes where it allows that."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from catalogue import TEXT_INPUTS, VOCABULARIES, like_print, with_inputs
from library import Array

Feed: TypeAlias = dict[str, Array]
# The voices read the letters as phonemes. Nothing here is listened to.
TEXT = (
    "the north wind and the sun were disputing which was the stronger when a traveler came along wrapped "
    "in a warm cloak they agreed that the one who first made him take it off should be thought the stronger"
)


def piper_sentence(length: int) -> Feed:
    """It has a blank after each letter. With these scales it adds no noise."""
    letters = [3 if letter == " " else 14 + ord(letter) - ord("a") for letter in TEXT[-length:]]
    ids = np.array([[1, 0, *(each for letter in letters for each in (letter, 0)), 2]])
    return {"input": ids, "input_lengths": np.array(ids.shape[1:]), "scales": np.array([0, 1, 0], np.float32)}


def kokoro_sentence(length: int) -> Feed:
    """The style is made up, in place of a voice's file."""
    letters = [16 if letter == " " else 43 + ord(letter) - ord("a") for letter in TEXT[-length:]]
    style = 0.1 * np.random.default_rng(0).standard_normal((1, 256), np.float32)
    return {"input_ids": np.array([[0, *letters, 0]]), "style": style, "speed": np.ones(1, np.float32)}


VOICES: dict[str, Callable[[int], Feed]] = {"piper": piper_sentence, "kokoro": kokoro_sentence}
# In letters. No timed length is among those of the warm-up.
WARMING_LENGTHS = {"piper": [41, 91, 22], "kokoro": [24, 48, 12]}
TIMED_LENGTHS = {"piper": range(15, 120, 5), "kokoro": range(10, 65, 5)}


def sentences(voice: str, lengths: Sequence[int]) -> list[Feed]:
    return [VOICES[voice](length) for length in lengths]


def patches(seed: int) -> Feed:
    """In plain noise YOLOX finds nothing. In patches of colour it does, with some seeds."""
    colours = 255 * np.random.default_rng(seed).random((3, 26, 26)).astype(np.float32)
    return {"images": np.kron(colours, np.ones((16, 16), np.float32))[None]}


# The shapes of the inputs in further calls. They shrink and grow, some far beyond the first.
OTHER_SHAPES: dict[str, list[list[list[int]]]] = {
    "kws_int8_qdq": [[[batch, 1960]] for batch in (3, 2, 70)],
    "lytnet_keras_nhwc": [[[batch, 240, 320, 3]] for batch in (3, 2)],
    "super_resolution": [[[batch, 1, 224, 224]] for batch in (3, 2)],
    "ppocr_v3_det": [[[1, 3, 96, 320]], [[2, 3, 160, 224]], [[1, 3, 736, 544]]],
    "swift_f0_op20": [[[1, length]] for length in (4000, 256, 50001)],
    "silero_vad_op18": [[[batch, 576], [], [2, batch, 128]] for batch in (3, 2, 40)],
    "tiny_transformer": [[size] * len(TEXT_INPUTS) for size in ([1, 1], [2, 16], [5, 3])],
    "minilm": [[size] * len(TEXT_INPUTS) for size in ([1, 7], [3, 33], [1, 512])],
    "minilm_int8": [[size] * len(TEXT_INPUTS) for size in ([1, 7], [3, 33], [1, 512])],
}


def resized(model: str, name: str, usual: Array, shape: list[int]) -> Array:
    random = np.random.default_rng(shape)
    if not shape:
        return usual
    if model == "ppocr_v3_det":
        return like_print(random, shape)
    if name == "input_ids":
        return random.integers(0, VOCABULARIES[model], shape)
    return random.choice(usual.ravel(), shape)


def feeds_for(path: Path, session: Any) -> list[Feed]:
    """The first has the usual size. A model is known by its file's name, and a voice gets its warm-up."""
    model = path.stem
    if model in VOICES:
        return sentences(model, WARMING_LENGTHS[model])
    if model == "yolox_nano_nms":
        return [patches(seed) for seed in (22, 1, 0)]
    usual, other = (with_inputs(path, session, seed).inputs for seed in (0, 1))
    further = [
        {name: resized(model, name, usual[name], shape) for name, shape in zip(usual, shapes, strict=True)}
        for shapes in OTHER_SHAPES.get(model, [])
    ]
    return [usual, *further, other]
