"""autotune.h in ctypes, which lets go of the GIL in every call and ties the wheel to no version of Python."""

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import Any

from ._errors import Error, InputError, for_python
from ._files import LIBRARY

MAX_RANK = 16
_CALLERS_FAULTS = {1, 8, 9, 10}  # a bad argument, input, size or model


class Options(ctypes.Structure):
    _fields_ = (
        ("logs", POINTER(c_char_p)),
        ("dims", POINTER(c_char_p)),
        ("shapes", POINTER(c_char_p)),
        ("values", POINTER(c_char_p)),
        ("target", c_char_p),
        ("math", c_char_p),
        ("exact", c_int),
        ("threads", c_int),
        ("cache", c_char_p),
    )


class Range(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("least", c_int64), ("most", c_int64))


class Port(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int32),
        ("type_name", c_char_p),
        ("rank", c_int32),
        ("shape", Range * MAX_RANK),
    )


class Array(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", c_int32), ("rank", c_int32), ("shape", c_int64 * MAX_RANK))


# Its protobuf and ONNX must stay hidden from those of Python's onnx, which would crash.
_library = ctypes.CDLL(LIBRARY, ctypes.RTLD_LOCAL)


def _function(name: str, result: Any, *arguments: Any) -> Any:
    function = _library["autotune_" + name]
    function.restype, function.argtypes = result, arguments
    return function


_last_error = _function("last_error", c_char_p)
model_open = _function("model_open", c_int, c_char_p, POINTER(Options), POINTER(c_void_p))
model_close = _function("model_close", None, c_void_p)
model_inputs = _function("model_inputs", POINTER(Port), c_void_p, POINTER(c_size_t))
model_outputs = _function("model_outputs", POINTER(Port), c_void_p, POINTER(c_size_t))
model_report = _function("model_report", c_char_p, c_void_p)
model_describe_outputs = _function("model_describe_outputs", c_int, c_void_p, c_void_p, c_void_p)
instance_create = _function("instance_create", c_int, c_void_p, c_void_p, POINTER(c_void_p))
instance_destroy = _function("instance_destroy", None, c_void_p)
instance_run = _function("instance_run", c_int, c_void_p, c_void_p, c_void_p)

__version__: str = _function("version", c_char_p)().decode()


def check(status: int) -> None:
    if status != 0:
        message = for_python(_last_error().decode(errors="replace").replace("\nhint: ", "\n  hint: "))
        raise InputError(message) if status in _CALLERS_FAULTS else Error(message)


def text_list(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * (len(texts) + 1))(*map(os.fsencode, texts))
