"""A model's inputs and outputs, and NumPy's arrays in the form that they take."""

import dataclasses
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._errors import Error, InputError

# By ONNX's numbers. NumPy has the first table's types, and the package ml_dtypes has the second's.
_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2", 11: "f8"}
_TYPES |= {12: "u4", 13: "u8"}
_NARROW_TYPES = {
    16: ("bfloat16", 16),
    17: ("float8_e4m3fn", 8),
    18: ("float8_e4m3fnuz", 8),
    19: ("float8_e5m2", 8),
    20: ("float8_e5m2fnuz", 8),
    21: ("uint4", 4),
    22: ("int4", 4),
    23: ("float4_e2m1fn", 4),
    24: ("float8_e8m0fnu", 8),
    25: ("uint2", 2),
    26: ("int2", 2),
}


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or an output. An extent that varies is a name or a formula, between the ends in `ranges`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    ranges: tuple[tuple[int, int], ...]
    onnx_type: int


def _dtype_of(port: _library.Port, name: str) -> np.dtype[Any]:
    if port.type in _TYPES:
        return np.dtype(_TYPES[port.type])
    try:
        dtype: np.dtype[Any] = np.dtype(
            getattr(importlib.import_module("ml_dtypes"), _NARROW_TYPES[port.type][0])
        )
    except (ImportError, AttributeError, KeyError):
        raise Error(
            f"{name!r} is {port.type_name.decode()}, which NumPy lacks\n"
            "  hint: pip install --upgrade ml_dtypes"
        ) from None
    return dtype


def port_of(port: _library.Port) -> Port:
    name = port.name.decode(errors="surrogateescape")
    extents = port.shape[: port.rank]
    shape = tuple(e.least if e.least == e.most else e.name.decode(errors="replace") for e in extents)
    return Port(name, _dtype_of(port, name), shape, tuple((e.least, e.most) for e in extents), port.type)


def _from_python(port: Port, value: Any) -> NDArray[Any]:
    """Python's numbers have no width, so they take the port's. But a fraction is not made an integer."""
    name = port.dtype.name
    kinds = "b" if name == "bool" else "biu" if "int" in name else "biuf"
    try:
        natural = np.asarray(value)
        if natural.size == 0 or natural.dtype.kind in kinds:
            array = natural.astype(port.dtype)
            if "f" in kinds or array.tolist() == natural.tolist():
                return array
        reason = "the values do not fit that type"
    except ValueError as error:
        reason = str(error)
    raise InputError(f"input {port.name!r} must be {name}: {reason}")


def dense(port: Port, value: Any) -> NDArray[Any]:
    """The value's own memory where that will do, and otherwise a copy."""
    array = _from_python(port, value) if isinstance(value, list | tuple | int | float) else np.asarray(value)
    if not np.can_cast(array.dtype, port.dtype, "equiv"):
        given = array.dtype.name if hasattr(value, "dtype") else type(value).__name__
        raise InputError(
            f"input {port.name!r} is {given}, and must be {port.dtype.name}\n"
            f'  hint: convert it with numpy.asarray(..., "{port.dtype.name}")'
        )
    if array.ndim > _library.MAX_RANK:
        raise InputError(f"input {port.name!r} has {array.ndim} axes, and must have {len(port.shape)}")
    return np.require(array, port.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def packed_bits(port: Port) -> int:
    """The width of a type of which ONNX puts several in a byte, where NumPy puts one. Otherwise 0."""
    return _NARROW_TYPES.get(port.onnx_type, ("", 0))[1] % 8


def pack(array: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    each = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(each, bitorder="little")


def unpack(array: NDArray[Any], bits: int) -> NDArray[Any]:
    """From an array of the right shape whose memory starts with the packed values."""
    stream = np.unpackbits(array.reshape(-1).view(np.uint8), count=array.size * bits, bitorder="little")
    each = np.packbits(stream.reshape(-1, bits), axis=1, bitorder="little")
    return each.view(array.dtype).reshape(array.shape)
