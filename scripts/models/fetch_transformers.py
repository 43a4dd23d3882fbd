"""Fetches Whisper-tiny and SmolLM2-135M from Hugging Face, and exports them into a folder in float32."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, WhisperForConditionalGeneration

WHISPER = "openai/whisper-tiny"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Exported(torch.nn.Module):  # type: ignore[misc]
    """Gives the exporter a module that takes plain tensors and returns one."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.call(*inputs)


def export(path: Path, module: Exported, inputs: dict[str, torch.Tensor]) -> None:
    torch.onnx.export(module.eval(), tuple(inputs.values()), path, input_names=list(inputs), verbose=False)


def export_whisper(folder: Path) -> None:
    model = WhisperForConditionalGeneration.from_pretrained(WHISPER, dtype=torch.float32)
    encoder = Exported(model, lambda features: model.model.encoder(features).last_hidden_state)
    export(folder / "whisper_encoder.onnx", encoder, {"input_features": torch.zeros(1, 80, 3000)})
    decoder = Exported(
        model,
        lambda ids, audio: model(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits,
    )
    inputs = {"input_ids": torch.ones(1, 32, dtype=torch.int64), "audio": torch.zeros(1, 1500, 384)}
    export(folder / "whisper_decoder.onnx", decoder, inputs)


def export_smollm2(folder: Path) -> None:
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    module = Exported(model, lambda ids, mask: model(ids, attention_mask=mask, use_cache=False).logits)
    tokens = torch.ones(1, 128, dtype=torch.int64)
    export(folder / "smollm2.onnx", module, {"input_ids": tokens, "attention_mask": tokens.clone()})


def smollm2_source() -> Path:
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def build_smollm2(path: Path, precision: str, *extra_options: str) -> None:
    """As ONNX Runtime's own builder writes it: with its fused operators, and a cache."""
    source = smollm2_source()
    with tempfile.TemporaryDirectory() as out:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", str(source), "-o", out]
        options = ["-c", out, "-e", "cpu", "-p", precision, "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *options, *extra_options], check=True)
        onnx.save(onnx.load(f"{out}/model.onnx"), path)
    shutil.copyfile(source / "tokenizer.json", path.with_name("smollm2_tokenizer.json"))


if __name__ == "__main__":
    destination = Path(sys.argv[1])
    destination.mkdir(parents=True, exist_ok=True)
    export_whisper(destination)
    export_smollm2(destination)
    build_smollm2(destination / "smollm2_cached.onnx", "fp32")
