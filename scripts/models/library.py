"""Calls a library that `autotune build` has written, for fixed shapes or for ranges of sizes."""

import ctypes
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]


class CallError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"status {status}: {text}")
        self.status, self.text = status, text


@dataclass
class Call:
    """Its arrays and sizes are settled, so that calling it does nothing but run the model."""

    run: Callable[[], None]
    outputs: dict[str, Array]  # all but the states


def address_of(array: Array | None) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data if array is not None and array.size else None)


class Library:
    """One instance. A state that is not among a call's inputs is the instance's own."""

    def __init__(self, folder: Path) -> None:
        self.manifest = json.loads((folder / "manifest.json").read_text())
        self.code = ctypes.CDLL(str(folder.resolve() / self.manifest["library"]))
        self.error_text = self.function("error_text")
        self.error_text.restype = ctypes.c_char_p
        self.instance = ctypes.c_void_p()
        self.check(self.function("create")(None, ctypes.byref(self.instance)), None)

    def function(self, name: str) -> Any:
        return self.code[f"{self.manifest['name']}_{name}"]

    def check(self, status: int, instance: ctypes.c_void_p | None) -> None:
        if status != 0:
            raise CallError(status, self.error_text(instance).decode())

    def close(self) -> None:
        self.function("destroy")(self.instance)

    def sizes_argument(self, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> list[Any]:
        """Those that `sizes` lacks are read from the inputs' shapes."""
        known: dict[object, int] = {}
        for port in self.manifest["inputs"]:
            if port["name"] in inputs and port["parameter"].startswith("input"):
                known.update(zip(port["shape"], inputs[port["name"]].shape, strict=True))
        known.update(sizes.items())
        values = [known[size["name"]] for size in self.manifest.get("sizes", []) if "field" in size]
        return [(ctypes.c_int64 * len(values))(*values)] if values else []

    def shapes(self, inputs: Mapping[str, Array], sizes: Mapping[str, int]) -> dict[str, list[int]]:
        """By the members of NAME_shapes: input0, output0, state0 and so on."""
        members: dict[str, list[Any]] = {}
        states = {state["input"]: state for state in self.manifest.get("states", [])}
        for position, port in enumerate(self.manifest["inputs"]):
            members[f"input{position}"] = port["shape"]
            if position in states:
                members[port["parameter"]] = states[position]["shape"]
        members |= {f"output{i}": port["shape"] for i, port in enumerate(self.manifest["outputs"])}
        if all(isinstance(extent, int) for shape in members.values() for extent in shape):
            return members
        scalars = [
            ctypes.c_int64(int(inputs[self.manifest["inputs"][size["input"]]["name"]].item()))
            for size in self.manifest["sizes"]
            if "input" in size
        ]
        numbers = (ctypes.c_int64 * sum(2 + len(shape) for shape in members.values()))()
        self.check(self.function("shapes_at")(*self.sizes_argument(inputs, sizes), *scalars, numbers), None)
        rest = iter(numbers)
        return {member: [next(rest) for _ in range(2 + len(shape))][2:] for member, shape in members.items()}

    def prepare(self, inputs: Mapping[str, Array], sizes: Mapping[str, int] | None = None) -> Call:
        shapes = self.shapes(inputs, sizes or {})
        arrays: list[Array | None] = []
        for port in self.manifest["inputs"]:
            array, shape = inputs.get(port["name"]), shapes[port["parameter"]]
            if port["parameter"].startswith("input"):
                array = np.asarray(inputs[port["name"]], port["dtype"], order="C")
            if array is not None and (list(array.shape), array.dtype) != (shape, port["dtype"]):
                raise ValueError(f"{port['name']} must be {port['dtype']} {shape}")
            arrays.append(array)
        outputs = {
            port["name"]: np.empty(shapes[port["parameter"]], port["dtype"])
            for port in self.manifest["outputs"]
            if port["parameter"].startswith("output")
        }
        arrays += outputs.values()
        arguments = [*self.sizes_argument(inputs, sizes or {}), *map(address_of, arrays)]
        function = self.function("run")

        def run(_kept_alive: object = arrays) -> None:
            self.check(function(self.instance, *arguments), self.instance)

        return Call(run, outputs)

    def run(self, inputs: Mapping[str, Array], sizes: Mapping[str, int] | None = None) -> dict[str, Array]:
        call = self.prepare(inputs, sizes)
        call.run()
        return call.outputs


@contextmanager
def opened(folder: Path) -> Iterator[Library]:
    library = Library(folder)
    try:
        yield library
    finally:
        library.close()
