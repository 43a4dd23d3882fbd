"""scripts/gpu-check on the stand-in driver, and the layouts that both hold a card to."""

import os
import re
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from harness import EXECUTABLE, ROOT, TIMEOUT_SECONDS, needs_toolkit, write_workload

pytestmark = needs_toolkit


def succeed(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def bundle(stand_in: pytest.MonkeyPatch) -> None:
    """Laid out in the working folder as scripts/bundle does it, but with no model or workloads."""
    stand_in.setenv("STAND_IN_ARCH", "80")
    for folder in ("bin", "scripts"):
        Path(folder).mkdir()
    for script in ("gpu-check", "common.sh"):
        shutil.copy(ROOT / "scripts" / script, "scripts")
    for program in ("autotune", "gpu_check"):
        Path("bin", program).symlink_to(EXECUTABLE.parent / program)


def gpu_check(*steps: str, status: int = 0) -> list[str]:
    """The summary's line for each step."""
    result = subprocess.run(
        ["scripts/gpu-check", "--out", "out", *steps], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == status, result.stderr
    assert sorted(os.listdir("out")) == ["gpu-check.tar.gz", "summary.txt"]
    return Path("out/summary.txt").read_text().splitlines()[1:-1]


def archived(name: str) -> str:
    with tarfile.open("out/gpu-check.tar.gz") as archive:
        file = archive.extractfile(f"gpu-check/{name}")
        assert file is not None
        return file.read().decode()


def test_the_layouts_are_those_of_cutlass() -> None:
    cutlass = os.environ.get("AUTOTUNE_CUTLASS_HEADERS")
    if cutlass is None:
        pytest.skip("scripts/test installs CUTLASS's headers")
    cache = (EXECUTABLE.parent / "CMakeCache.txt").read_text()
    cuda = cache.split("CUDA_HEADERS:PATH=")[1].splitlines()[0]
    source = ROOT / "tests/gpu/stand_in/tests/cute_layouts.cu"
    succeed("g++", "-std=c++20", "-xc++", source, f"-I{cutlass}", f"-I{cuda}", f"-I{cuda}/cccl", "-o", "cute")
    rows = [line.split() for line in succeed("./cute").splitlines()]
    assert len(rows) == 13
    for name, compared, wrong in rows:
        assert int(compared) >= 64, name
        assert (int(wrong) > 0) == name.startswith("planted"), name


@pytest.mark.usefixtures("bundle")
def test_each_inline_instruction_gives_what_its_layouts_say() -> None:
    assert gpu_check("instructions") == ["passed   each inline instruction alone"]
    assert all(line.endswith(": as documented") for line in archived("instructions.txt").splitlines())
    last_lane = archived("instructions/load_transposed_fragments.txt").splitlines()[-1]
    assert last_lane.split(" | ")[1] == "18071907 10071107 08070907 00070107"


@pytest.mark.usefixtures("bundle")
@pytest.mark.parametrize(("struck_module", "verdict", "failures"), [(0, "passed", 0), (3, "FAILED", 1)])
def test_one_failed_trial_fails_its_workload_and_a_missing_workload_stops_no_other(
    stand_in: pytest.MonkeyPatch, struck_module: int, verdict: str, failures: int
) -> None:
    Path("examples").mkdir()
    write_workload(Path("examples/awkward.json"), [{"op": "matmul", "m": 1, "n": 2, "k": 1}])
    stand_in.setenv("STAND_IN_MODULE", str(struck_module))
    stand_in.setenv("STAND_IN_LASTS", "kernel")
    lines = gpu_check("answers", status=1)
    assert [line.split()[0] for line in lines] == ["FAILED", verdict, "FAILED", "FAILED"]
    assert re.search(rf"awkward.json: [1-9]\d* trials .*, 0 on tensor cores, {failures} failed", lines[1])


@pytest.mark.usefixtures("bundle")
def test_a_model_and_its_library_agree_with_the_cpu() -> None:
    succeed(ROOT / "scripts/bench/check/prepare-model", EXECUTABLE, "model", "sm_80:float16")
    assert [line.split()[0] for line in gpu_check("model")] == ["passed"] * 3
    Path("zeros.npy").write_bytes(Path("model/expected/0.npy").read_bytes()[:-4] + bytes(4))
    wrong = subprocess.run(["bin/gpu_check", "output", "zeros.npy", "model/expected/0.npy", "1e-4"])
    assert wrong.returncode == 1


def pretend_sanitizer(monkeypatch: pytest.MonkeyPatch, script: str) -> None:
    Path("bin/compute-sanitizer").write_text(f"#!/bin/bash\n{script}\n")
    Path("bin/compute-sanitizer").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")


SEES_THE_PLANTED_FAULT = '[[ $* != *illegal-access ]] || exec echo "========= Invalid __global__ write"\n'


@pytest.mark.usefixtures("bundle")
@pytest.mark.parametrize(
    ("says", "verdict", "status"),
    [("Error: Device not supported.", "SKIPPED", 0), ("ERROR SUMMARY: 0 errors", "FAILED", 1)],
)
def test_a_sanitizer_that_refuses_the_device_is_a_skip_and_a_blind_one_a_failure(
    monkeypatch: pytest.MonkeyPatch, says: str, verdict: str, status: int
) -> None:
    pretend_sanitizer(monkeypatch, f"echo '========= {says}'")
    assert [line.split()[0] for line in gpu_check("sanitizer", status=status)] == [verdict]
    assert says in archived("sanitizer.txt")


@pytest.mark.usefixtures("bundle")
def test_a_race_fails_a_run_that_has_left_a_task_untried(monkeypatch: pytest.MonkeyPatch) -> None:
    pretend_sanitizer(
        monkeypatch,
        SEES_THE_PLANTED_FAULT
        + """echo '{"type":"trial","error_no":0}' >"${!#}"
        [[ $* != *racecheck* ]] || echo '========= RACECHECK SUMMARY: 7 hazards displayed'
        exit 1""",
    )
    lines = gpu_check("sanitizer", status=1)
    assert len(lines) == 6
    for line in lines:
        assert line.startswith("FAILED" if "racecheck" in line else "passed"), line


@pytest.mark.usefixtures("bundle")
def test_an_interruption_ends_every_step_and_keeps_what_was_found(monkeypatch: pytest.MonkeyPatch) -> None:
    pretend_sanitizer(monkeypatch, SEES_THE_PLANTED_FAULT + "echo $$ >>pids; exec sleep 40")
    Path("pids").touch()
    with subprocess.Popen(["scripts/gpu-check", "--out", "out", "sanitizer"]) as check:
        while len(Path("pids").read_text().split()) < 5 and check.poll() is None:
            time.sleep(0.05)
        check.send_signal(signal.SIGTERM)
    assert check.returncode == 1
    for pid in Path("pids").read_text().split():
        assert not Path("/proc", pid, "exe").exists()
    assert sorted(os.listdir("out")) == ["gpu-check.tar.gz", "summary.txt"]
    assert "interrupted" in archived("summary.txt")


@pytest.mark.usefixtures("bundle")
def test_a_comparison_that_cannot_start_is_the_first_thing_told() -> None:
    Path("examples").symlink_to(ROOT / "examples")
    assert "starting the comparison" in gpu_check("--seconds", "1", "speed", status=1)[0]
