"""Writes quantised models into a folder, given a float ResNet-50. Files that are there already are kept."""

import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from fetch_transformers import Exported, build_smollm2, smollm2_source
from huggingface_hub import hf_hub_download
from library import Array
from onnxruntime import quantization
from safetensors.torch import load_file
from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

IMAGE = (1, 3, 224, 224)
FORMATS = {"qdq": quantization.QuantFormat.QDQ, "qoperator": quantization.QuantFormat.QOperator}
ACTIVATIONS = {"uint8": quantization.QuantType.QUInt8, "int8": quantization.QuantType.QInt8}


class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.rest = iter(np.random.default_rng(0).random((4, *IMAGE), np.float32))

    def get_next(self) -> dict[str, Array] | None:
        return next(({"image": image} for image in self.rest), None)


def export_mobilenetv2(path: Path) -> None:
    """Untrained, with weights that keep the signal's size from layer to layer."""
    torch.manual_seed(0)
    model = MobileNetV2ForImageClassification(MobileNetV2Config(tf_padding=False, num_labels=1000))
    for name, values in model.named_parameters():
        if values.ndim > 1:
            torch.nn.init.kaiming_normal_(values)
        elif name.endswith("bias"):
            torch.nn.init.normal_(values, std=0.1)
    module = Exported(model, lambda image: model(image).logits).eval()
    torch.onnx.export(
        module, (torch.zeros(IMAGE),), path, input_names=["image"], opset_version=17, dynamo=False
    )


def sums_may_saturate() -> bool:
    """As ONNX Runtime's do on an x86 without VNNI, unless the weights have only 7 bits."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return "sse2" in flags and not flags & {"avx_vnni", "avx512_vnni"}


def quantize_cnn(source: Path, folder: Path, scratch: Path) -> None:
    prepared = scratch / f"prepared_{source.name}"
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    for activations, form in itertools.product(ACTIVATIONS, FORMATS):
        if not (path := folder / f"{source.stem}_{form}_{activations}.onnx").exists():
            quantization.quantize_static(
                prepared,
                path,
                Images(),
                quant_format=FORMATS[form],
                activation_type=ACTIVATIONS[activations],
                per_channel=True,
                reduce_range=sums_may_saturate(),
            )


def write_gguf(path: Path) -> None:
    """For timing, so it has no tokenizer. The embeddings have 4 bits too, as in the ONNX files."""
    config = json.loads((smollm2_source() / "config.json").read_text())
    head = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    four_bits = gguf.GGMLQuantizationType.Q4_0
    for key, tensor in load_file(smollm2_source() / "model.safetensors").items():
        name, values = names.get_name(key, try_suffixes=[".weight"]), tensor.float().numpy()
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            values = values.reshape(-1, 2, head // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, four_bits), raw_dtype=four_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(resnet50: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    minilm = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    shutil.copyfile(minilm, folder / "minilm_int8.onnx")
    with tempfile.TemporaryDirectory() as scratch:
        export_mobilenetv2(mobilenetv2 := Path(scratch, "mobilenetv2.onnx"))
        for source in (mobilenetv2, resnet50):
            quantize_cnn(source, folder, Path(scratch))
    for name, options in {"smollm2_int4": [], "smollm2_int4_pruned": ["prune_lm_head=true"]}.items():
        if not (path := folder / f"{name}.onnx").exists():
            build_smollm2(path, "int4", *options)
    write_gguf(folder / "smollm2_q4_0.gguf")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
