"""Seeded random Python expressions, with the values that Python gives them."""

import math
import random
from typing import Any

import numpy as np

# A kind's forms, in which {i}, {n}, {l} and {s} stand for an integer, a number, a list and a string.
FORMS = {
    "i": [
        *(f"{{i}} {sign} {{i}}" for sign in ("+", "-", "*", "//", "%", "&", "|")),
        *("({i} ^ {i}) & 255", "({i}) << ({i}) % 9", "({i}) >> 2", "~({i})", "-({i})", "({i}) ** 2", "({i})"),
        *("abs({i})", "int({n})", "round({n})", "math.ceil({n})", "math.floor({n})", "len({l})", "sum({l})"),
        *("math.prod({l})", "int(np.prod({l}[:3]))", "max({l})", "min({i}, {i})", "{l}[{i}]", "pow({i}, 3)"),
        *("divmod({i}, {i})[1]", "math.gcd({i}, {i})", "math.lcm({i}, 6)", "math.isqrt({i})", "len({s})"),
        *("({i}).bit_length()", "({i} if {b} else {i})", "({i} or {i})", "({b})", "{l}.count({i})"),
        *("sum(a * b for a, b in zip({l}, {l}))", "{{'x': {i}, 'yz': {i}}}[{s}]", "round({i}, -1)"),
    ],
    "n": [
        *(f"{{n}} {sign} {{n}}" for sign in ("+", "-", "*", "/", "//", "%")),
        *("({i})", "({i})", "float({i})", "math.sqrt({n})", "round({n}, 1)", "max({n}, {n})", "({n}) ** -2"),
        *("math.log2({n})", "abs({n})", "divmod({n}, {n})[0]"),
    ],
    "b": [
        *(f"{{n}} {sign} {{n}}" for sign in ("<", "<=", "==", "!=", ">", ">=")),
        *("{i} < {i} <= {i}", "{i} in {l}", "{i} not in ({i}, {i},)", "{i} in {{{i}, 2, 3}}", "not {b}"),
        *("{b} and {b}", "{b} or {b}", "{s} in {s}", "{s} < {s}", "{l} < {l}", "{s}.startswith({s})"),
        *("all({i} % v == 0 for v in {l})", "any(v > {i} for v in {l} if v % 2)", "bool({l})"),
        "({i}, {i}) in [(1, 2), (3, 3)]",
    ],
    "l": [
        *("[{i}, {i}, {i}]", "({l} + {l})", "({l} * 2)", "sorted({l})", "list(reversed({l}))", "{l}[::-2]"),
        *("{l}[{i}:{i}]", "list(range(({i}) % 9, 12, 3))", "[v * w for v in {l} for w in {l} if v != w]"),
        *(
            "[sum([v + w for w in {l}]) for v in {l}]",
            "[k + v for k, v in enumerate({l})]",
            "sorted(set({l}))",
        ),
    ],
    "s": ["({s} + {s})", "str({i})", "({s} * 2)", "{s}[1:]"],
}
ATOMS = {
    "i": ["0", "1", "2", "3", "7", "64", "0x1F", "0b101", "0o17", "1_000", "True"],
    "n": ["2", "5", "0.5", "2.0", "2.5", "0.1", "1e2", "1_0.2_5", "math.pi"],
    "b": ["True", "False"],
    "l": ["[1, 2, 4]", "[3]", "[]", "[8, 0, 5, 5]"],
    "s": ["'x'", '"yz"'],
}


class Filler(dict[str, str]):
    def __init__(self, draws: random.Random, depth: int) -> None:
        super().__init__()
        self.draws, self.depth = draws, depth

    def __missing__(self, kind: str) -> str:
        if self.depth == 0 or self.draws.random() < 0.2:
            return self.draws.choice(ATOMS[kind])
        return self.draws.choice(FORMS[kind]).format_map(Filler(self.draws, self.depth - 1))


def formulas_with_values(seed: int, count: int) -> list[tuple[str, Any]]:
    """Only those that Python can evaluate, to a string, a bool or a number of moderate size."""
    draws = random.Random(seed)
    found: list[tuple[str, Any]] = []
    while len(found) < count:
        text = Filler(draws, 3)[draws.choice("iinnbs")]
        try:
            value = eval(text, {"math": math, "np": np})
        except (ArithmeticError, LookupError, TypeError, ValueError):
            continue
        if isinstance(value, str) or abs(value) < 2**50:
            found.append((text, value))
    return found
