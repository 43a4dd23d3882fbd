"""Finds the fastest kernel for each operator of a neural network, and runs the model with them.

    autotune.tune("model.onnx", time="60s", log="model.log")
    outputs = autotune.Model("model.onnx", log="model.log").run({"image": array})

`autotune.onnxruntime` puts the same kernels into ONNX Runtime.
"""

import importlib
from typing import TYPE_CHECKING

from ._commands import analyze, best, compare, doctor, extract, resume, tune
from ._errors import CheckError, Error, InputError

__all__ = [
    "CheckError",
    "Error",
    "InputError",
    "Model",
    "Port",
    "__version__",
    "analyze",
    "best",
    "compare",
    "doctor",
    "extract",
    "resume",
    "tune",
]

if TYPE_CHECKING:
    from ._library import __version__
    from ._model import Model
    from ._ports import Port
else:
    # These wait until they are used, so that the `autotune` command loads neither NumPy nor the library.
    _MODULES = {"Model": "._model", "Port": "._ports", "__version__": "._library"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
