"""What `autotune.onnxruntime` adds to the provider."""

from pathlib import Path

import autotune
import onnxruntime
import pytest
from autotune.onnxruntime import PROVIDER, InferenceSession
from samples import assert_encodes, ids_of, python, save_encoder

CPU = "CPUExecutionProvider"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "arguments", [(), (None, [CPU]), (None, [CPU], [{}]), (None, [(PROVIDER, {"take": "all"}), CPU])]
)
def test_it_takes_onnx_runtimes_arguments(arguments):
    session = InferenceSession(Path(save_encoder()).read_bytes(), *arguments)
    assert isinstance(session, onnxruntime.InferenceSession) and session.get_providers() == [PROVIDER, CPU]
    assert_encodes(session.run(None, {"ids": ids_of(3)}), ids_of(3))


def test_the_callers_options_can_be_used_again(capfd):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    InferenceSession(save_encoder(), options, explain=True)
    assert "autotune" in capfd.readouterr().err
    InferenceSession("model.onnx", options)
    assert onnxruntime.InferenceSession("model.onnx", options, [CPU]).get_providers() == [CPU]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"log": "absent.log"}, "absent.log"), ({"take": "most"}, "most"), ({"threads": 2}, "intra_op")],
)
def test_a_bad_option_raises_instead_of_falling_back(options, complaint):
    with pytest.raises((autotune.InputError, TypeError), match=complaint):
        InferenceSession(save_encoder(), **options)


def test_the_caller_may_have_registered_the_library():
    save_encoder()
    script = """import autotune.onnxruntime as ours, onnxruntime
onnxruntime.register_execution_provider_library("mine", ours.library_path())
print(ours.InferenceSession("model.onnx").get_providers()[0])"""
    assert python(script).split() == [PROVIDER]


def test_an_old_or_absent_onnx_runtime_is_named(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.24.4")
    with pytest.raises(autotune.Error, match=r"1\.25 or later, and this is 1\.24\.4"):
        InferenceSession(save_encoder())
    script = """import sys
sys.modules["onnxruntime"] = None
try:
    import autotune.onnxruntime
except ImportError as error:
    print(error)"""
    assert "pip install" in python(script)
