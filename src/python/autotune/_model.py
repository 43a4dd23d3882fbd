"""A whole ONNX model, compiled in this process."""

import json
import operator
import os
import warnings
from collections.abc import Mapping
from ctypes import byref, c_size_t
from typing import Any, NoReturn, Self

from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import Error, InputError, for_python
from ._instance import Handle, Instance
from ._options import (
    Dims,
    Math,
    Path,
    Paths,
    Shapes,
    Values,
    bindings,
    cache_text,
    checked,
    path_text,
    path_texts,
)
from ._ports import Port, port_of

_MOST_THREADS = 2**31 - 1


def _file(path: str) -> str:
    return "./-" if path == "-" else path  # not standard input


def _encoded(keyword: str, text: str | None) -> bytes | None:
    return None if text is None else os.fsencode(checked(keyword, text))


def _ports(list_them: Any, model: Handle) -> tuple[Port, ...]:
    count = c_size_t()
    ports = list_them(model.pointer, byref(count))
    return tuple(port_of(ports[i]) for i in range(count.value))


class Model:
    """An ONNX model, compiled with the winners of the logs. Any threads may call `run` at once.

    log: one log or several. A task with no record gets its default kernel.
    threads: by default as many as the logs were tuned for, or else one for each core.
    dims, shapes, values: as for `tune`. An open dimension that is left out is bound as the log was tuned.
    target, math, exact: as for `tune`.
    cache: the folder of compiled code, or False for none.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    report: dict[str, Any]
    """`target`, `threads`, `tasks`, `tuned` (how many of those), `cached`, `notes` and `warnings`."""

    def __init__(
        self,
        path: Path,
        log: Paths | None = None,
        *,
        threads: int | None = None,
        dims: Dims | None = None,
        shapes: Shapes | None = None,
        values: Values | None = None,
        target: str | None = None,
        math: Math | None = None,
        exact: bool = False,
        cache: Path | bool | None = None,
    ) -> None:
        self._path = path_text("the model", path)
        if threads is not None and not 0 <= operator.index(threads) <= _MOST_THREADS:
            raise InputError(f"threads cannot be {threads}\n  hint: give a count, or leave it out")
        options = _library.Options(
            logs=_library.text_list([_file(each) for each in path_texts("log", log)]),
            dims=_library.text_list(bindings("dims", dims)),
            shapes=_library.text_list(bindings("shapes", shapes)),
            values=_library.text_list(bindings("values", values)),
            target=_encoded("target", target),
            math=_encoded("math", math),
            exact=bool(exact),
            threads=threads or 0,
            cache=_encoded("cache", cache_text(cache)),
        )
        model = Handle(_library.model_close)
        _library.check(_library.model_open(os.fsencode(_file(self._path)), options, byref(model.pointer)))
        self.inputs = _ports(_library.model_inputs, model)
        self.outputs = _ports(_library.model_outputs, model)
        self.report = json.loads(_library.model_report(model.pointer).decode(errors="replace"))
        # The model and its idle instances. A list's pop and append are atomic, so there is no lock for a
        # forked child to find held.
        self._open: tuple[Handle, list[Instance]] | None = (model, [])
        for warning in self.report["warnings"]:
            warnings.warn(f"{self._path}: {for_python(warning)}", RuntimeWarning, stacklevel=2)

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        """New arrays, in the order of `outputs`. The GIL is free meanwhile.

        An input must have its port's dtype, but for Python's own numbers and lists. It is read in place if it
        is C-contiguous and aligned.
        """
        opened = self._open
        if opened is None:
            raise Error(f"{self._path}: the model is closed")
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            example = ", ".join(f"{port.name!r}: array" for port in self.inputs)
            raise TypeError(f"run takes a dictionary such as {{{example}}}, not {type(inputs).__name__}")
        model, idle = opened
        try:
            instance = idle.pop()
        except IndexError:
            instance = None
        instance = instance or Instance(model, self.inputs, self.outputs)
        try:
            return instance.run(inputs)
        except InputError as error:
            # Such a note says that an open dimension was taken as 1.
            notes = [
                for_python(note) for note in self.report["notes"] if "--dim" in note or "--shape" in note
            ]
            if notes and "has the shape" in str(error):
                raise InputError("\n  hint: ".join([str(error), *notes])) from None
            raise
        finally:
            idle.append(instance)

    def close(self) -> None:
        """Frees the code, the weights and the threads, as soon as any calls in flight have ended."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model cannot be pickled or copied; open it again, which the cache makes quick")

    def __repr__(self) -> str:
        return f"<autotune.Model {self._path!r}{'' if self._open else ', closed'}>"
