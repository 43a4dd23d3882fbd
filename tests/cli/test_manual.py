"""The manual's commands run, on small files of the names that it uses, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, SERVE, SMALL_TASKS, autotune, needs_toolkit, shared, write_workload
from models import Sketch, name_axes, noise

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCALE_C = """void scale(float* y, const float* x, int n) {
  for (int i = 0; i < n; i += TILE) for (int j = i; j < i + TILE; ++j) y[j] = 2 * x[j];
}"""

# What this machine lacks, and what stands in for it.
LOCAL = shlex.quote(f"exec:{SERVE}")
SUBSTITUTES = {
    r"--time \w+": "--trials 2",
    r"--device (ssh|slurm)://\w+( --(remote|slurm)-\S+ \S+)*": f"--device {LOCAL}",
    r"opencl:1": "opencl",
    r"--sample \d+": "--sample 2",
    r"=8x3x224x224": "=1x3x8x8",
    r"--line 17": "--line 2",
}


def commands_of(page):
    """Not the synopses, which have words in capitals or in brackets."""
    lines = re.findall(r"^(?: {4})?(?:build/)?autotune (\w+ ?[^#\n]*)", page.read_text(), re.MULTILINE)
    return [
        line for line in lines if not re.search(r"\[|\b[A-Z]{3,}\b", line) and not line.startswith("error")
    ]


def save_model(path, input_name, size):
    s = Sketch(**{input_name: noise(1, 3, size, size)})
    s.save(Path(path), s.Relu(s.Conv(input_name, noise(8, 3, 3, 3))))


def save_encoder(path):
    s = Sketch(ids=np.zeros((1, 1), np.int64))
    name_axes(
        s.save(Path(path), s.MatMul(s.Gather(noise(8, 4), "ids"), noise(4, 4))), ids=["batch", "tokens"]
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("manual"))
        np.save("cat.npy", noise(1, 3, 8, 8))
        Path("examples").mkdir()
        for name in ("resnet50.json", "examples/resnet50.json"):
            write_workload(Path(name), [SMALL_TASKS[0] | {"name": "res3b_3x3"}])
        for name in ("model.onnx", "resnet50.onnx"):
            save_model(name, "image", 8)
        save_encoder("encoder.onnx")
        np.save("ids.npy", np.arange(6).reshape(2, 3))
        autotune("tune", "model.onnx", "--trials", 2)
        autotune("tune", "resnet50.json", "--trials", 2)
        for name in ("run.log", "old.log", "new.log"):
            shutil.copy("resnet50.log", name)
        Path("scale.c").write_text(SCALE_C)
        Path("scale.json").write_text(
            (ROOT / "docs/own-kernels.md").read_text().split("```")[1].removeprefix("json")
        )
        return Path.cwd()


def groups_of_commands():
    """Each page's commands in order. Those that need CUDA are a test of their own, so that a skip shows."""
    for page in PAGES:
        lines = commands_of(page)
        if plain := [line for line in lines if not re.search(r"cuda|--arch", line)]:
            yield pytest.param(page, plain, id=page.name)
        if cuda := [line for line in lines if line not in plain]:
            yield pytest.param(page, cuda, id=f"{page.name}-cuda", marks=needs_toolkit)


@pytest.mark.parametrize(("page", "lines"), list(groups_of_commands()))
def test_the_commands_run_twice_over(page, lines, files, stand_in):
    shutil.copytree(files, ".", dirs_exist_ok=True)
    if page.name == "tvm-logs.md":
        shutil.copy(shared("data/tvm-logs/autotvm01-cuda-conv2d.log"), "resnet.log.tmp")
    for line in lines * 2:
        for pattern, substitute in SUBSTITUTES.items():
            line = re.sub(pattern, substitute, line)
        if "--shape input=" in line:
            save_model("resnet50.onnx", "input", 8)
        autotune(*shlex.split(line))
        save_model("resnet50.onnx", "image", 8)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {name}#{anchor}"


def test_the_manual_names_every_flag():
    text = "".join(page.read_text() for page in PAGES)
    for name in re.findall(r"^  (\w+) ", autotune("--help").stdout.split("Commands:")[1], re.MULTILINE):
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", autotune(name, "--help").stdout, re.MULTILINE)
        assert [flag for flag in flags if flag not in text and flag != "--help"] == []
