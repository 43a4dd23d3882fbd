"""The package as a whole: the README's example, the command, and what the wheel holds."""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import autotune
import pytest
from samples import assert_encodes, python, save_encoder

ROOT = Path(__file__).parents[2]
PACKAGE = Path(autotune.__file__).parent


def test_the_readmes_example_tunes_a_model_and_runs_it_both_ways():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    save_encoder()
    names = {}
    exec(example.replace('time="60s"', "trials=8"), names)
    assert names["model"].report["tuned"] == names["model"].report["tasks"] == 1
    assert names["session"].get_providers()[0] == "AutotuneExecutionProvider"
    assert_encodes(names["outputs"], names["ids"])
    assert_encodes(names["same"], names["ids"])


@pytest.mark.parametrize(
    "command", [[Path(sys.executable).with_name("autotune")], [sys.executable, "-m", "autotune"]]
)
def test_the_command_is_the_program(command):
    version = subprocess.run([*command, "--version"], capture_output=True, text=True, check=True).stdout
    assert version.split()[1] == autotune.__version__ == importlib.metadata.version("autotune")
    assert subprocess.run([*command, "analyze", "absent.log"], capture_output=True).returncode == 2


def test_only_what_is_used_is_imported():
    script = """import sys, autotune
print("numpy" in sys.modules)
autotune.Model
print("onnxruntime" in sys.modules)"""
    assert python(script).split() == ["False", "False"]


@pytest.mark.parametrize("file", ["bin/autotune", "lib/libautotune.so"])
def test_the_wheel_needs_only_what_every_system_has(file):
    listing = subprocess.run(["ldd", PACKAGE / file], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\S+?)\.so\S* => (\S+)", listing)
    outside = {name for name, path in found if not path.startswith(str(PACKAGE.parent))}
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libdl", "libpthread", "librt", "libstdc++", "libgcc_s", "libz"}
    assert (PACKAGE / "py.typed").exists()


def test_onnx_can_be_imported_after_the_library():
    save_encoder()
    script = """import autotune
model = autotune.Model("model.onnx", dims={"tokens": 1})
import onnx
onnx.checker.check_model("model.onnx", full_check=True)
print(model.run({"ids": [[1]]})[0].shape)"""
    assert python(script) == "(1, 1, 128)\n"
