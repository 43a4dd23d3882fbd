"""Running test cases in the form that write_node_cases.py gives them, one at a time or many in one model."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import TIMEOUT_SECONDS, command
from models import Array
from onnx import helper

RIGHT, REFUSED = "right", "refused"


@cache
def model_of(case: Path) -> Any:
    return onnx.load_model_from_string((case / "model.onnx").read_bytes())


def inputs_of(case: Path) -> dict[str, Path]:
    return {name: case / file for name, file in json.loads((case / "inputs.json").read_text()).items()}


def difference(
    ours: Array, theirs: Array, is_bfloat16: bool, relative: float = 1e-3, absolute: float = 1e-7
) -> str | None:
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
    if ours.dtype.kind == "f":
        # The case's own tolerance, or two steps of a 16-bit type.
        relative = max(relative, 2**-6 if is_bfloat16 else 2**-9 if ours.dtype == np.float16 else 0)
        right = np.isclose(ours, theirs, relative, absolute, equal_nan=True)
    else:
        right = np.asarray(ours == theirs)
    return (
        None if right.all() else f"{(~right).sum()} differ, first {ours[~right][0]} for {theirs[~right][0]}"
    )


def judge(model: Path, inputs: dict[str, Path], cases: Sequence[Path], flags: Sequence[str]) -> str:
    """RIGHT, REFUSED, or what went wrong. The model's outputs are those of the cases, in turn."""
    given = [f"--input={name}={path}" for name, path in inputs.items()]
    expected = [(case, i) for case in cases for i in range(len(list(case.glob("output_*.npy"))))]
    with tempfile.TemporaryDirectory() as out:
        call = command("run", model, *given, "-o", out, "--repeat=1", "--json", *flags)
        done = subprocess.run(call, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
        if done.returncode != 0:
            return REFUSED if done.returncode == 2 else f"exit {done.returncode}: {done.stderr[-300:]}"
        ports = json.loads(done.stdout)["outputs"]
        for position, (port, (case, i)) in enumerate(zip(ports, expected, strict=True)):
            tolerance = json.loads(path.read_text()) if (path := case / "tolerance.json").exists() else []
            ours, theirs = np.load(f"{out}/{position}.npy"), np.load(case / f"output_{i}.npy")
            if found := difference(ours, theirs, port["dtype"] == "bfloat16", *tolerance):
                return f"output {i} of {case.name}: {found}"
    return RIGHT


def add_call(model: Any, case: Path) -> None:
    """The case becomes a function, and so keeps its own names and its own opset."""
    graph, names = model_of(case).graph, list(inputs_of(case))
    function = model.functions.add(name=case.name, domain="cases", opset_import=model_of(case).opset_import)
    function.input.extend(names)
    function.output.extend(value.name for value in graph.output)
    function.node.extend(
        helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer
    )
    function.node.extend(graph.node)
    call = model.graph.node.add(op_type=case.name, domain="cases", name=case.name)
    inputs = [value for value in graph.input if value.name in names]
    for values, ports, links in (
        (inputs, model.graph.input, call.input),
        (graph.output, model.graph.output, call.output),
    ):
        for value in values:
            links.append(ports.add(name=f"{case.name}/{value.name}", type=value.type).name)


def joint_verdict(cases: Sequence[Path], flags: Sequence[str]) -> str:
    if len(cases) == 1:
        return judge(cases[0] / "model.onnx", inputs_of(cases[0]), cases, flags)
    model = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("cases", 1)])
    for case in cases:
        add_call(model, case)
    inputs = {f"{case.name}/{name}": path for case in cases for name, path in inputs_of(case).items()}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        file.write(model.SerializeToString())
        file.flush()
        return judge(Path(file.name), inputs, cases, flags)


def batch_verdicts(cases: Sequence[Path], flags: Sequence[str]) -> dict[str, str]:
    """A batch that is not right is halved until the cause is found, which may be the company itself."""
    together = joint_verdict(cases, flags)
    if together == RIGHT or len(cases) == 1:
        return dict.fromkeys((case.name for case in cases), together)
    half = len(cases) // 2
    found = batch_verdicts(cases[:half], flags) | batch_verdicts(cases[half:], flags)
    if set(found.values()) == {RIGHT}:
        found[cases[0].name] = f"in one model with those up to {cases[-1].name}: {together}"
    return found


def verdicts(cases: Sequence[Path], *flags: str, batch: int = 1) -> dict[str, str]:
    """By name. Starting the processes and PoCL takes most of the time, and a batch does that once."""
    batches = [cases[start : start + batch] for start in range(0, len(cases), batch)]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda some: batch_verdicts(some, flags), batches)
        return {name: verdict for found in results for name, verdict in found.items()}
