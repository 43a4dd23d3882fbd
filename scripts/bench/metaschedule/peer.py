"""TVM's side, in a process of its own. Usage: peer.py tune|time LAYER_JSON FOLDER"""

import json
import os
import sys
from typing import Any

import numpy as np
import tvm
from tvm import te, topi
from tvm.s_tir.meta_schedule.builder import LocalBuilder
from tvm.s_tir.meta_schedule.database import JSONDatabase
from tvm.s_tir.meta_schedule.tir_integration import compile_tir, tune_tir
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

THREADS = int(os.environ["TVM_NUM_THREADS"])


def function_of(layer: dict[str, Any]) -> Any:
    inputs, outputs, kernel, pad = (layer[key] for key in ("in_channels", "out_channels", "kernel", "pad"))
    image = te.placeholder((1, *layer["size"], inputs), name="image")
    padded = topi.nn.pad(image, [0, pad, pad, 0]) if pad else image
    i, j = te.reduce_axis((0, kernel), "i"), te.reduce_axis((0, kernel), "j")
    k = te.reduce_axis((0, inputs), "k")
    is_depthwise = "groups" in layer
    weights = te.placeholder((kernel, kernel, *([] if is_depthwise else [inputs]), outputs), name="weights")

    def element(n: Any, y: Any, x: Any, c: Any) -> Any:
        if is_depthwise:
            return te.sum(padded[n, y + i, x + j, c] * weights[i, j, c], axis=[i, j])
        return te.sum(padded[n, y + i, x + j, k] * weights[i, j, k, c], axis=[i, j, k])

    # Like ours, its weights may be packed ahead of the call.
    attributes = {"layout_free_placeholders": [weights]}
    result = te.compute((1, *layer["size"], outputs), element, name="result", attrs=attributes)
    return te.create_prim_func([image, weights, result])


def this_machine() -> Any:
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": THREADS})


def tune(layer: dict[str, Any], folder: str) -> None:
    trials = int(os.environ["TVM_TRIALS"])
    # On a slow CPU a builder needs more than the default 30 s just to start, and then every build fails.
    builder = LocalBuilder(max_workers=THREADS, timeout_sec=300)
    tune_tir(
        function_of(layer), this_machine(), folder, trials, builder=builder, num_tuning_cores=THREADS, seed=0
    )


def serve_times(layer: dict[str, Any], folder: str) -> None:
    """Answers each line of the input with the seconds of one call of the best kernel."""
    schedule = compile_tir(JSONDatabase(work_dir=folder), function_of(layer), this_machine())
    module = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(schedule.mod)

    shapes = [[int(extent) for extent in argument.shape] for argument in module["main"].params]
    random = np.random.default_rng(0)
    arrays = [tvm.runtime.tensor(random.random(shape, np.float32)) for shape in shapes]
    library = tvm.build(module, target=this_machine())
    timer = library.time_evaluator("main", tvm.cpu(), number=1, repeat=5, min_repeat_ms=10)
    for _ in sys.stdin:
        print(timer(*arrays).median, flush=True)


if __name__ == "__main__":
    {"tune": tune, "time": serve_times}[sys.argv[1]](json.loads(sys.argv[2]), sys.argv[3])
