"""Reduced precision: it is used only where it was asked for, and always shows."""

from pathlib import Path

import numpy as np
import pytest
from harness import autotune, check_log, needs_toolkit, records, report, trials, validator, write_workload
from models import Sketch, noise, outputs_of

PRODUCT = {"name": "qkv", "op": "matmul", "m": 32, "n": 32, "k": 32}


def names(result: dict[str, list[dict[str, str]]]) -> list[str]:
    return [task["name"] for task in result["tasks"]]


def test_on_a_cpu_the_flag_changes_nothing_and_says_so(tmp_path: Path) -> None:
    workload = write_workload(tmp_path / "w.json", [PRODUCT])
    result = autotune("tune", workload, "--math", "float16", "--trials", 1)
    assert "--math float16 changes nothing" in result.stderr
    assert {trial["task"] for trial in trials(Path("w.log"))} == {
        report("space", workload)["tasks"][0]["task"]
    }


def test_bfloat16_is_for_the_cpus_that_have_its_instruction(tmp_path: Path) -> None:
    workload = write_workload(
        tmp_path / "w.json", [PRODUCT, {"name": "softmax", "op": "softmax", "shape": [9]}]
    )
    flags = ["--math", "bfloat16", "--target"]
    assert names(report("space", workload, *flags, "cpu:zen4")) == ["qkv[math=bfloat16]", "softmax"]
    assert "a CPU with AVX-512 BF16" in autotune("space", workload, *flags, "cpu:skylake-sp").stderr


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({**PRODUCT, "math": "tf33"}, "tf32"),
        ({**PRODUCT, "math": "tf32", "dtype": "float16"}, "float32 tensors"),
    ],
)
def test_a_math_that_cannot_be_is_refused(tmp_path: Path, task: dict[str, object], cause: str) -> None:
    message = autotune("space", write_workload(tmp_path / "w.json", [task]), status=2).stderr
    assert "math: " in message and cause in message


def test_reports_never_take_a_reduced_task_for_the_plain_one(tmp_path: Path) -> None:
    plain = write_workload(tmp_path / "plain.json", [PRODUCT])
    reduced = write_workload(tmp_path / "reduced.json", [{**PRODUCT, "math": "tf32"}])
    validator("workload").validate({"tasks": [{**PRODUCT, "math": "tf32"}]})
    autotune("tune", plain, "--trials", 1)
    autotune("tune", reduced, "--task", "qkv", "--trials", 1)
    check_log(Path("reduced.log"))

    missing = report("best", "reduced.log", "--workload", plain, status=1)["missing"]
    assert [task["reason"] for task in missing] == ["tuned only with --math tf32"]
    compared = report("compare", "plain.log", "reduced.log")["tasks"]
    assert {task["name"]: task["status"] for task in compared} == {"qkv": "lost", "qkv[math=tf32]": "new"}

    both = ["reduced.log", "plain.log"]
    assert names(report("best", *both)) == ["qkv"]
    assert names(report("best", *both, "--math", "tf32")) == ["qkv[math=tf32]"]
    assert names(report("analyze", *both, "--html", "page.html")) == ["qkv[math=tf32]", "qkv"]
    assert "counted in another math" in Path("page.html").read_text()

    assert "give --math tf32" in autotune("best", "reduced.log", "--emit", "out", status=1).stdout
    assert not list(Path("out").glob("*.h"))
    autotune("best", "reduced.log", "--emit", "out", "--math", "tf32")
    assert any("operands rounded to tf32" in header.read_text() for header in Path("out").glob("*.h"))


@pytest.fixture
def ampere(stand_in: pytest.MonkeyPatch) -> list[str]:
    stand_in.setenv("STAND_IN_ARCH", "80")
    return ["--target", "cuda"]


@needs_toolkit
def test_the_flag_changes_only_the_tasks_that_tensor_cores_can_run(tmp_path: Path) -> None:
    tasks = [
        PRODUCT,
        {**PRODUCT, "name": "pinned", "m": 64, "math": "float32"},
        {**PRODUCT, "name": "half", "dtype": "float16"},
        {"name": "softmax", "op": "softmax", "shape": [4, 9]},
    ]
    workload = write_workload(tmp_path / "w.json", tasks)
    shown = names(report("space", workload, "--target", "cuda:a100", "--math", "tf32"))
    assert shown == ["qkv[math=tf32]", "pinned", "half", "softmax"]
    for target in ("cuda:v100", "opencl:mali-t860"):
        assert names(report("space", workload, "--target", target, "--math", "tf32"))[0] == "qkv"


@needs_toolkit
def test_a_model_rounds_only_under_the_flag_and_never_before_a_floor(
    tmp_path: Path, ampere: list[str]
) -> None:
    image, filters, dense = noise(1, 16, 8, 8), noise(32, 16, 1, 1), noise(64, 48)
    # Too long for float16, and short enough that their sums are exact in float32.
    counts, weights = np.round(noise(32, 64) * 4000), np.round(noise(64, 48, seed=1) * 3)
    s = Sketch(image=image, counts=counts)
    features = s.Reshape(s.Relu(s.Conv("image", filters)), np.array([32, 64]))
    model = s.save(tmp_path / "m.onnx", s.MatMul(features, dense), s.Floor(s.MatMul("counts", weights)))
    expected = np.maximum(filters.reshape(32, 16) @ image.reshape(16, 64), 0) @ dense

    for flags, least, most in [([], 0, 1e-5), (["--math", "float16"], 1e-5, 2e-3)]:
        found, floors = outputs_of(model, s.inputs, *ampere, *flags)
        assert least <= np.linalg.norm(found - expected) / np.linalg.norm(expected) < most
        assert np.array_equal(floors, counts @ weights)


@needs_toolkit
def test_tuning_keeps_in_float32_what_running_will(tmp_path: Path, ampere: list[str]) -> None:
    s = Sketch(x=noise(32, 64))
    model = s.save(tmp_path / "m.onnx", s.MatMul("x", noise(64, 32)), s.Floor(s.MatMul("x", noise(64, 48))))
    flags = [*ampere, "--math", "tf32"]
    rounded, plain = names(report("space", model, *flags))
    assert rounded.endswith("[math=tf32]")
    assert "math" not in plain
    autotune("tune", model, *flags, "--task", rounded, "--task", plain, "--trials", 2)
    autotune("run", model, *flags, "--log", "m.log", "--strict", "--repeat", 1)


@needs_toolkit
def test_records_serve_only_the_math_that_they_were_tuned_in(tmp_path: Path, ampere: list[str]) -> None:
    s = Sketch(x=noise(64, 64))
    model = s.save(tmp_path / "m.onnx", s.Tanh(s.MatMul("x", noise(64, 64, seed=1) / 4)))
    autotune("tune", model, *ampere, "--math", "bfloat16", "--trials", 1)
    autotune("resume", "m.log", "--trials", 1)
    check_log(Path("m.log"))
    assert {trial["name"] for trial in trials(Path("m.log"))} == {"matmul_64x64x64[math=bfloat16]"}
    line = 1 + [record["type"] for record in records(Path("m.log"))].index("trial")
    assert "rounded to bfloat16" in autotune("replay", "m.log", "--line", line).stdout

    for other in ([], ["--math", "tf32"]):
        refusal = autotune("run", model, *ampere, "--log", "m.log", "--strict", *other, status=2).stderr
        assert "serve only with --math bfloat16" in refusal
    built = report("build", model, "--log", "m.log", "--math", "bfloat16", "--strict", "-o", "built")
    assert (built["math"], built["checked"]) == ("bfloat16", True)

    autotune("resume", "m.log", "--target", "cpu", "--trials", 1)
    ran = report("run", model, "--log", "m.log", "--math", "bfloat16", "--strict", "--repeat", 1)
    assert ran["math"] == ("bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32")
    assert ("drift" in ran["outputs"][0]) == (ran["math"] == "bfloat16")


@needs_toolkit
def test_run_says_how_far_the_flag_has_moved_each_output(tmp_path: Path, ampere: list[str]) -> None:
    x, weights = noise(32, 64), noise(64, 32)
    s = Sketch(x=x)
    model = s.save(tmp_path / "m.onnx", s.MatMul("x", weights), s.Relu("x"))
    np.save("x.npy", x)
    flags = [*ampere, "--math", "bfloat16", "--input", "x=x.npy", "--repeat", 1]
    product, relu = (output["drift"] for output in report("run", model, *flags, "-o", "out")["outputs"])
    difference = np.load("out/0.npy") - x @ weights
    assert product["relative"] == pytest.approx(
        np.linalg.norm(difference) / np.linalg.norm(x @ weights), 0.01
    )
    assert product["largest"] == pytest.approx(np.abs(difference).max(), 0.01)
    assert relu == {"relative": 0, "largest": 0, "changed": 0, "not_finite": 0}
