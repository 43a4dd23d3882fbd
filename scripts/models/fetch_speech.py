"""Fetches two voices from Hugging Face into a folder, as piper.onnx and kokoro.onnx."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

SOURCES = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in SOURCES.items():
        shutil.copyfile(hf_hub_download(*source), folder / f"{name}.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
