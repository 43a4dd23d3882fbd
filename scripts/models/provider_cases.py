"""One of ONNX's node cases through the provider: it must give the expected outputs, or ONNX Runtime's."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from catalogue import peer
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from provided import nodes_taken, provided, provider_warnings

TWO_FLOAT16_STEPS = 2**-9
# Where the answer is exactly 0, these expect the 1.9e-7 that NumPy's float32 transform left, to within 1e-7.
ABSOLUTE_LIMITS = {"dft_inverse": 3e-7, "dft_inverse_opset19": 3e-7}


@dataclass
class Case:
    name: str
    model: bytes
    feed: dict[str, Any]
    expected: list[Any]
    relative: float
    absolute: float


@dataclass
class Verdict:
    fault: str = ""
    is_taken: bool = False
    warning: str = ""


def as_python(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def all_cases() -> list[Case]:
    with warnings.catch_warnings(action="ignore"):
        found = collect_testcases(None)
    cases = []
    for case in found:
        inputs, outputs = (list(map(as_python, values)) for values in case.data_sets[0])
        feed = {port.name: value for port, value in zip(case.model.graph.input, inputs, strict=False)}
        name = case.name.removeprefix("test_")
        absolute = ABSOLUTE_LIMITS.get(name, case.atol)
        cases.append(Case(name, case.model.SerializeToString(), feed, outputs, case.rtol, absolute))
    return sorted(cases, key=lambda case: case.name)


def difference(case: Case, ours: list[Any], theirs: list[Any]) -> str:
    if len(ours) != len(theirs):
        return f"{len(ours)} outputs, not {len(theirs)}"
    for position, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        if mine is None and other is None:  # an empty optional
            continue
        is_half = getattr(other, "dtype", None) == np.float16
        relative = max(case.relative, TWO_FLOAT16_STEPS if is_half else 0)
        try:
            Runner.assert_similar_outputs([other], [mine], relative, case.absolute)
        except (AssertionError, AttributeError, TypeError) as error:
            return f"output {position}: {' '.join(str(error).split())[:300]}"
    return ""


def plain_outputs(case: Case) -> list[Any] | None:
    """None if ONNX Runtime cannot run the case, or if it draws random numbers."""
    try:
        session = peer(case.model, 1)
        first, second = (session.run(None, case.feed) for _ in range(2))
    except Exception:  # its errors have no other common base
        return None
    return None if difference(case, first, second) else list(first)


def judge(case: Case, plain: list[Any], take: str) -> Verdict:
    with provider_warnings() as logged:
        try:
            session = provided(case.model, 1, watched=True, take=take)
            ours = session.run(None, case.feed)
        except Exception as error:
            return Verdict(str(error).strip())
    fault = difference(case, ours, case.expected) and difference(case, ours, plain)
    return Verdict(fault, nodes_taken(session) > 0, logged[0] if logged else "")
