"""From an ONNX model to its tasks: `extract`, and the commands that take a model in a workload's place."""

import io
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import pytest
from harness import autotune, check_log, report, shared, validator

PRODUCTS = ("conv", "conv_transpose", "matmul")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | str | bytes) -> bytes:
    """One field of a protobuf message."""
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(tag << 3 | 2) + varint(len(data)) + data


def model(nodes: list[str], **inputs: list[int | str]) -> bytes:
    """Nodes read "OP INPUT... OUTPUT". The inputs are float32, and the output is called y."""
    graph = field(12, field(1, "y"))
    for op, *sources, result in map(str.split, nodes):
        graph += field(1, b"".join(field(1, name) for name in sources) + field(2, result) + field(4, op))
    for name, shape in inputs.items():
        dims = b"".join(field(1, field(1 if isinstance(dim, int) else 2, dim)) for dim in shape)
        graph += field(11, field(1, name) + field(2, field(1, field(1, 1) + field(2, dims))))
    return field(1, 8) + field(7, graph) + field(8, field(2, 17))


NET = model(["Conv x w c", "Relu c r", "GlobalAveragePool r y"], x=["batch", 4, 12, 12], w=[8, 4, 3, 3])


@pytest.fixture
def net() -> Path:
    path = Path("net.onnx")
    path.write_bytes(NET)
    return path


@pytest.fixture
def models() -> Path:
    return shared("data/models")


def multiply_adds(task: Any) -> int:
    """Of one call, from the fields alone."""
    if task["op"] == "matmul":
        return int(task["batch"] * task["m"] * task["n"] * task["k"])
    positions = task["size"]
    if task["op"] == "conv":
        begins, ends = task["pad"][: len(positions)], task["pad"][len(positions) :]
        axes = zip(positions, begins, ends, task["kernel"], task["dilation"], task["stride"], strict=True)
        positions = [(size + a + b - (k - 1) * d - 1) // s + 1 for size, a, b, k, d, s in axes]
    channel_pairs = task["in_channels"] * task["out_channels"] // task["groups"]
    return int(task["batch"] * channel_pairs * math.prod(positions) * math.prod(task["kernel"]))


def extracted(*arguments: object) -> Any:
    workload = json.loads(autotune("extract", *arguments, "-o", "-").stdout)
    validator("workload").validate(workload)
    return workload["tasks"]


def totals(tasks: Any) -> tuple[int, int]:
    """The nodes and the multiply-adds of the convolutions and matrix products."""
    products = [task for task in tasks if task["op"] in PRODUCTS]
    nodes = sum(task["count"] for task in products)
    return nodes, sum(task["count"] * multiply_adds(task) for task in products)


def test_real_models_yield_the_multiply_adds_that_a_runtime_observed(models: Path) -> None:
    for name, entry in json.loads((models / "expected.json").read_text())["models"].items():
        for case in entry["cases"]:
            flags = []
            for input_name, tensor in case["inputs"].items():
                if "fill" in tensor:
                    flags += ["--value", f"{input_name}={tensor['fill']}"]
                else:
                    flags += ["--shape", f"{input_name}={'x'.join(map(str, tensor['shape']))}"]
            # The runtime did not count the products within these operators.
            tasks = report("extract", models / name, *flags, "-o", "tasks.json")["tasks"]
            seen = [task for task in tasks if not task["nodes"][0].startswith(("GRU_", "/STFT"))]
            assert totals(seen) == (case["nodes"], case["macs"]), (name, flags)


def test_an_undecided_if_yields_both_branches_and_says_so(models: Path) -> None:
    result = report("extract", models / "silero_vad_op18.onnx", "--shape", "input=1x576")
    assert totals(result["tasks"])[0] == 16
    assert any("--value" in note for note in result["notes"])


def test_mask_r_cnn_needs_no_flags_and_names_its_data_dependent_sizes(models: Path) -> None:
    path = models / "maskrcnn_weightless.onnx"
    result = report("extract", path)
    assert totals(result["tasks"]) == (86, 25_958_634_240)
    proposals, detections = result["data_sizes"]
    assert (proposals["value"], detections["value"]) == (100, 10)

    bound = extracted(path, "--dim", f"{proposals['name']}=50", "--dim", f"{detections['name']}=3")
    assert totals(bound) == (86, 19_202_016_000 + 50 * 14_359_552 + 3 * 532_066_304)


def test_extract_writes_the_workload_and_prints_each_share(net: Path) -> None:
    printed = autotune("extract", net).stdout
    tasks = json.loads(Path("net.json").read_text())["tasks"]
    assert [(task["op"], task["layout"], task["epilogue"]) for task in tasks] == [
        ("conv", "NHWC", ["relu"]),
        ("global_avg_pool", "NHWC", []),
    ]
    for words in (tasks[0]["name"], "%", "batch", "wrote net.json"):
        assert words in printed
    assert sum(task["share"] for task in report("extract", net)["tasks"]) == pytest.approx(1)


def test_flags_bind_shapes_and_choose_the_layout(net: Path) -> None:
    tasks = extracted(net, "--dim", "batch=3", "--layout", "NCHW")
    assert {(task["batch"], task["layout"]) for task in tasks} == {(3, "NCHW")}
    assert tasks == extracted(net, "--shape", "x=3x4x12x12", "--layout", "channels-first")


def test_a_users_file_is_replaced_only_by_force(net: Path) -> None:
    Path("net.json").write_text("mine")
    assert [report("extract", net)["workload"] for _ in range(2)] == ["net-2.json"] * 2
    assert Path("net.json").read_text() == "mine"
    autotune("extract", net, "-o", "net.json", status=2)
    autotune("extract", net, "-o", "net.json", "--force")
    assert Path("net.json").read_text() == Path("net-2.json").read_text()
    autotune("extract", net, "-o", net, status=2)
    assert net.read_bytes() == NET


def test_a_model_is_tuned_whatever_its_name_and_resumes_without_it(net: Path) -> None:
    renamed = net.rename("net.bin")
    autotune("tune", renamed, "--dim", "batch=2", "--trials", 4)
    assert len(report("best", "net.log", "--workload", renamed, "--dim", "batch=2")["tasks"]) == 2
    assert len(report("best", "net.log", "--workload", renamed, status=1)["missing"]) == 2
    renamed.unlink()
    autotune("resume", "net.log", "--trials", 1)
    check_log(Path("net.log"))


def test_a_model_without_a_task_says_so() -> None:
    Path("relu.onnx").write_bytes(model(["Relu x y"], x=[4]))
    assert "no task" in autotune("extract", "relu.onnx", status=1).stderr
    assert "no task" in autotune("tune", "relu.onnx", status=2).stderr
    assert os.listdir() == ["relu.onnx"]


def test_model_flags_are_refused_for_a_workload(workload: Path) -> None:
    assert "is a workload" in autotune("tune", workload, "--dim", "batch=2", status=2).stderr


def test_many_open_inputs_get_a_short_message() -> None:
    inputs: dict[str, list[int | str]] = {f"x{i}": [1, "past"] for i in range(60)}
    Path("many.onnx").write_bytes(model([f"Sum {' '.join(inputs)} y"], **inputs))
    message = autotune("extract", "many.onnx", status=2).stderr
    assert "and 57 more" in message and "add --dim past=N, with" in message


def checkpoint() -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("archive/data.pkl", b"\x80\x02}.")
    return archive.getvalue()


BAD_MODELS = {
    "empty": b"",
    "truncated": NET[: len(NET) // 2],
    "cycle": model(["Add x y a", "Relu a y"], x=[4]),
    "PyTorch": checkpoint(),
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1000\n",
    "--dim": model(["Softmax x y"], x=[1, "tokens"]),
}


@pytest.mark.parametrize("command", ["extract", "tune"])
@pytest.mark.parametrize("cause", BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(command: str, cause: str) -> None:
    Path("bad.onnx").write_bytes(BAD_MODELS[cause])
    message = autotune(command, "bad.onnx", status=2).stderr
    assert "bad.onnx" in message
    assert cause in message
    assert os.listdir() == ["bad.onnx"]
