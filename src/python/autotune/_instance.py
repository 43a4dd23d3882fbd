"""One of the library's instances, with the lists of arrays for its calls.

A small model runs in a microsecond or two, so a call does here only what differs from the last one.
"""

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import addressof, byref, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._errors import InputError
from ._ports import Port, dense, pack, packed_bits, unpack

_first_byte: Any = ctypes.c_char.from_buffer


class Handle:
    """Frees a model or an instance once nothing refers to it, and so never under a call that is using it."""

    def __init__(self, free: Any) -> None:
        self.pointer = c_void_p()
        self._free = free

    def __del__(self) -> None:
        self._free(self.pointer)


def _address(array: NDArray[Any]) -> int:
    try:
        return addressof(_first_byte(array))  # several times quicker than the next
    except (TypeError, ValueError):  # it is read-only, empty, or of a type that buffers cannot name
        return int(array.ctypes.data)


def _wrong_names(ports: Sequence[Port], feeds: Mapping[str, Any]) -> InputError:
    names = [port.name for port in ports]
    faults = [f"the model has no input {name!r}" for name in feeds if name not in names]
    faults += [f"input {name!r} is missing" for name in names if name not in feeds]
    return InputError(f"{'; '.join(faults)}\n  hint: the inputs are {names}")


class Instance:
    def __init__(self, model: Handle, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._model = model
        self._handle = Handle(_library.instance_destroy)
        _library.check(_library.instance_create(model.pointer, None, byref(self._handle.pointer)))
        self._input_ports = inputs
        self._input_list = (_library.Array * len(inputs))(
            *(_library.Array(None, p.onnx_type) for p in inputs)
        )
        self._output_list = (_library.Array * len(outputs))()
        self._lists = (byref(self._input_list), byref(self._output_list))
        self._inputs = [(port, packed_bits(port), self._input_list[i]) for i, port in enumerate(inputs)]
        self._output_dtypes = [port.dtype for port in outputs]
        self._packed_outputs = [(i, packed_bits(port)) for i, port in enumerate(outputs) if packed_bits(port)]
        # A scalar input can pick a branch, and so an output's shape.
        self._data_decides = any(all(most == 1 for _, most in port.ranges) for port in inputs) and any(
            least != most for port in outputs for least, most in port.ranges
        )
        self._input_shapes: list[tuple[int, ...]] | None = None
        self._outputs: list[tuple[tuple[int, ...], np.dtype[Any], _library.Array]] = []

    def _resize(self, shapes: list[tuple[int, ...]]) -> None:
        self._input_shapes = None  # in case these are refused
        for (_, _, entry), shape in zip(self._inputs, shapes, strict=True):
            entry.rank = len(shape)
            entry.shape[: len(shape)] = shape
        _library.check(_library.model_describe_outputs(self._model.pointer, *self._lists))
        self._outputs = [
            (tuple(entry.shape[: entry.rank]), dtype, entry)
            for entry, dtype in zip(self._output_list, self._output_dtypes, strict=True)
        ]
        self._input_shapes = shapes

    def run(self, feeds: Mapping[str, Any]) -> list[NDArray[Any]]:
        if len(feeds) != len(self._inputs):
            raise _wrong_names(self._input_ports, feeds)
        shapes = []
        kept = []  # copies must outlive the call
        for port, bits, entry in self._inputs:
            if port.name not in feeds:
                raise _wrong_names(self._input_ports, feeds)
            array = feeds[port.name]
            is_ready = (
                type(array) is np.ndarray and array.dtype is port.dtype and array.ndim <= _library.MAX_RANK
            )
            if not (is_ready and (flags := array.flags).c_contiguous and flags.aligned):
                array = dense(port, array)
            shapes.append(array.shape)
            if bits:
                array = pack(array, bits)
            kept.append(array)
            entry.data = _address(array)
        if self._data_decides or shapes != self._input_shapes:
            self._resize(shapes)

        results = []
        for shape, dtype, entry in self._outputs:
            array = np.empty(shape, dtype)
            entry.data = _address(array)
            results.append(array)
        if status := _library.instance_run(self._handle.pointer, *self._lists):
            _library.check(status)
        for i, bits in self._packed_outputs:
            results[i] = unpack(results[i], bits)
        return results
