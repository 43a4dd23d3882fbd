"""CPU features: who reports them, which libraries need them, and logs of a CPU that had others."""

import json
import subprocess
from pathlib import Path

import numpy as np
from harness import BOARD, PROGRAMS, QEMU_BOARD, autotune, needs_board, records, report
from models import Sketch, dense_model, outputs_of

MODEL = Path("model.onnx")
FLAGS = {  # as Linux spells them
    "avxvnni": "avx_vnni",
    "avx512vnni": "avx512_vnni",
    "avx512bf16": "avx512_bf16",
    "dotprod": "asimddp",
    "i8mm": "i8mm",
}


def integer_model():
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (6, 32), np.uint8), random.integers(-128, 128, (32, 24), np.int8)
    s = Sketch(x=x)
    s.save(MODEL, s.MatMulInteger("x", w))
    return x, x.astype(np.int32) @ w


def creation_on(*cpus):
    compiler = ["aarch64-linux-gnu-gcc", "-static", "-pthread", "-w", "-Iout", "-o", "out/create"]
    subprocess.run([*compiler, PROGRAMS / "create_model.c", "out/model.c"], check=True)
    return [
        subprocess.check_output(["qemu-aarch64", "-cpu", cpu, "./create"], text=True, cwd="out")
        for cpu in cpus
    ]


def test_this_cpu_has_the_features_that_linux_lists():
    dense_model(MODEL)
    listed = Path("/proc/cpuinfo").read_text().split()
    expected = [name for name, flag in FLAGS.items() if flag in listed]
    assert report("space", MODEL)["device"].get("features", []) == expected


@needs_board
def test_a_board_reports_its_features_and_is_not_pooled_with_one_that_has_others(workload):
    words = [word.replace("cortex-a72", "cortex-a76") for word in [*QEMU_BOARD, str(BOARD)]]
    cpu = json.loads(subprocess.check_output([*words, "doctor", "--json"]))["targets"][0]
    assert cpu["device"]["features"] == ["dotprod"]
    devices = [f"--device=exec:{' '.join(each)} serve" for each in (words, [*QEMU_BOARD, str(BOARD)])]
    assert "with dotprod" in autotune("tune", workload, *devices, status=2).stderr


@needs_board
def test_a_library_refuses_a_cpu_that_lacks_a_feature_that_it_uses():
    integer_model()
    assert report("build", MODEL, "--target", "cpu:neoverse-n1", "-o", "out")["features"] == ["dotprod"]
    assert "only on a CPU with dotprod" in Path("out/model.h").read_text()
    refused, made = creation_on("cortex-a72", "cortex-a76")
    assert refused.startswith("3 the kernels use dotprod") and made == "0 "


def test_a_library_of_floats_needs_no_feature():
    dense_model(MODEL)
    assert "features" not in report("build", MODEL, "--target", "cpu:sapphire-rapids", "-o", "out")


def test_a_log_of_the_same_chip_with_other_features_gives_right_kernels_and_a_note():
    x, y = integer_model()
    autotune("tune", MODEL, "--trials", 2, "--log", "model.log")
    lines = records(Path("model.log"))
    for run in (line for line in lines if line["type"] == "run"):
        run["device"]["features"] = [] if run["device"].get("features") else list(FLAGS)
    Path("other.log").write_text("".join(json.dumps(line) + "\n" for line in lines))
    note = "the log was tuned on this chip with"
    assert note not in autotune("run", MODEL, "--steps", "--log", "model.log").stderr
    assert note in autotune("run", MODEL, "--steps", "--log", "other.log").stderr
    assert np.array_equal(outputs_of(MODEL, {"x": x}, "--log", "other.log")[0], y)
