"""OpenVINO as a peer. Import it under CI=true, or it sends telemetry."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import openvino
from library import Array

VERSION = openvino.__version__.split("-")[0]


def openvino_call(path: Path, inputs: dict[str, Array], threads: int) -> Callable[[], object]:
    """For the inputs' shapes, and held to float32, which it would round on a CPU with bfloat16."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    # Pinning would tie down this thread, which the other sides run on too.
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return partial(request.infer, inputs, share_inputs=True, share_outputs=True)
