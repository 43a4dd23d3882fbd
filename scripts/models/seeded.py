"""Gives weights to a model whose file of external data is missing, so that it can be run and timed.

They keep the signal's size from layer to layer. A Mask R-CNN then finds boxes, and so runs all of its heads.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

BIAS = 0.02
# A residual sum would otherwise double the variance in each block.
BEFORE_A_SUM = 0.35
# By torchvision's names. Boxes stay near their anchors, and the 91 classes get scores that lie well apart.
HEADS = {"bbox_pred": 0.1, "cls_logits": 0.5, "cls_score": 3.0}


def deviation_of(weight: Any, graph: Any) -> float:
    if len(weight.dims) == 1:
        return BIAS
    layer = next(node for node in graph.node if weight.name in node.input)
    followers = {node.op_type for node in graph.node if layer.output[0] in node.input}
    gain = BEFORE_A_SUM if "Add" in followers else math.sqrt(2) if followers & {"Relu", "Clip"} else 1
    gain *= next((share for name, share in HEADS.items() if name in weight.name), 1)
    terms = weight.dims[0] if layer.op_type == "ConvTranspose" else math.prod(weight.dims[1:])
    return gain / math.sqrt(terms)


def with_weights(path: Path, folder: Path) -> Path:
    """The model itself if it has its weights, or else a seeded copy of the same name in the folder."""
    model, random = onnx.load(path, load_external_data=False), np.random.default_rng(0)
    external = list(filter(uses_external_data, model.graph.initializer))
    if all((path.parent / ExternalDataInfo(weight).location).exists() for weight in external):
        return path
    for weight in external:
        values = deviation_of(weight, model.graph) * random.standard_normal(weight.dims, np.float32)
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    onnx.save(model, folder / path.name)
    return folder / path.name
