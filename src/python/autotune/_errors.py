"""The package's exceptions, and what a flag in one of their messages is called in Python."""

import re
from typing import Any

_KEYWORDS = {
    "--dim": 'dims={"NAME": 8}, or dims={"NAME": (1, 512)} for a range',
    "--shape": 'shapes={"INPUT": [1, 3, 224, 224]}, where an extent may be a range such as (32, 960)',
    "--typical": 'typical={"NAME": [16, 128]}',
    "--value": 'values={"INPUT": 16000}',
}


class Error(RuntimeError):
    """Any failure of autotune's. The message gives the place, the cause and the cure."""


class InputError(Error, ValueError):
    """A model, a log, an option or an array is at fault."""


class CheckError(Error):
    """`fail_over` or `fail_on_wrong` found what it names."""

    report: dict[str, Any]


def for_python(message: str) -> str:
    """Adds to the message rather than rewriting it, since it may quote the user's own text."""
    flags = dict.fromkeys(re.findall(r"(?<![\w/-])--[a-z][a-z-]*", message))
    lines = [f"  in Python, {flag} is {_KEYWORDS[flag]}" for flag in flags if flag in _KEYWORDS]
    return "\n".join([message, *lines])
