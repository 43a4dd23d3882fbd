"""Fetches two trained models from Hugging Face into a folder, as minilm.onnx and resnet50.onnx."""

import shutil
import sys
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "minilm.onnx")
    resnet = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    image = torch.zeros(1, 3, 224, 224)
    torch.onnx.export(
        resnet, (image,), folder / "resnet50.onnx", input_names=["image"], opset_version=17, dynamo=False
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
