"""Runs one command of the bundled program, and gives its JSON report or raises its error."""

import contextlib
import json
import math
import os
import re
import select
import signal
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

from ._errors import CheckError, Error, InputError, for_python
from ._files import EXECUTABLE
from ._options import bindings, checked
from ._progress import Progress, Relay

Report = dict[str, Any]

_BINDING_FLAGS = {"dims": "--dim", "shapes": "--shape", "typical": "--typical", "values": "--value"}
_DURATIONS = {"time", "build_timeout", "run_timeout", "reconnect_timeout"}
_PATHS = {"log", "learn_from", "output", "emit", "workload", "html", "t4"}
_CHECKS = ("fail_over", "fail_on_wrong")

_INCOMPLETE, _BAD_INPUT = 1, 2
_INTERRUPTED = (128 + signal.SIGINT, -signal.SIGINT)
_SECONDS_TO_STOP = 5  # the program gives itself two
_MILLISECONDS_TO_POLL = 100


def _as_file(path: str) -> str:
    """To the program "-" is a standard stream, "-x" a flag, and "[a,b]" a list."""
    return "./" + path if path.startswith(("-", "[")) else path


def _text(keyword: str, value: object) -> str:
    if isinstance(value, Mapping):
        return json.dumps(value)
    if isinstance(value, str | bytes | os.PathLike):
        text = checked(keyword, os.fsdecode(value))
        return _as_file(text) if keyword in _PATHS else text
    if keyword in _PATHS:
        raise TypeError(f"{keyword} must be a path, not {type(value).__name__}")
    return f"{value:f}s" if keyword in _DURATIONS else str(value)


def _flags(keyword: str, value: Any) -> list[str]:
    """A value is joined to its flag, so that it cannot be taken for another."""
    if keyword in _BINDING_FLAGS:
        return [f"{_BINDING_FLAGS[keyword]}={text}" for text in bindings(keyword, value)]
    flag = "--" + keyword.replace("_", "-")
    if value is True and keyword in _DURATIONS | _PATHS:
        raise TypeError(f"{keyword} takes a value, not True")
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return [f"{flag}={_text(keyword, each)}" for each in (value if is_list else [value])]


def _follow(process: subprocess.Popen[bytes], relay: Relay, deadline: float = math.inf) -> None:
    """Until the program ends, though what it has started, such as ssh, may keep its standard error open."""
    waiting = select.poll()
    waiting.register(relay.reader, select.POLLIN)
    while time.monotonic() < deadline:
        has_ended = process.poll() is not None
        if waiting.poll(0 if has_ended else _MILLISECONDS_TO_POLL):
            if not relay.pass_on():
                return
        elif has_ended:
            return


def _stop(process: subprocess.Popen[bytes], relay: Relay) -> None:
    """As by Ctrl-C, so that it ends its workers and its log. A second Ctrl-C does not wait for that."""
    try:
        process.send_signal(signal.SIGINT)
        _follow(process, relay, time.monotonic() + _SECONDS_TO_STOP)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
    finally:
        process.kill()
        process.wait()


def _execute(words: Sequence[str], output: IO[bytes], relay: Relay) -> int:
    variables = os.environ | {"AUTOTUNE_PARENT": str(os.getpid())}
    try:
        try:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=relay.writer, env=variables
            )
        finally:
            os.close(relay.writer)
        try:
            _follow(process, relay)
            return process.wait()
        except BaseException as error:
            if isinstance(error, Exception):  # it came from showing the progress
                relay.silence()
            _stop(process, relay)
            raise
    finally:
        os.close(relay.reader)


def _failure(command: str, status: int, relay: Relay) -> Error:
    if relay.error is not None:
        message = for_python(relay.error.rstrip())
    else:
        ending = f"by signal {-status}" if status < 0 else f"with status {status}"
        message = "\n".join([f"autotune {command} ended {ending}", *relay.said.splitlines()[-10:]])
    return InputError(message) if status == _BAD_INPUT else Error(message)


def run(command: str, files: Sequence[str], options: Mapping[str, Any], progress: Progress = True) -> Report:
    flags = [flag for keyword, value in options.items() for flag in _flags(keyword, value)]
    relay = Relay(progress)
    with tempfile.TemporaryFile() as output:
        status = _execute([EXECUTABLE, command, *map(_as_file, files), "--json", *flags], output, relay)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if status in _INTERRUPTED:
        raise KeyboardInterrupt
    # A broken target is what `doctor` is asked about.
    if not printed or not (status in (0, _INCOMPLETE) or command == "doctor"):
        raise _failure(command, status, relay)
    report: Report = json.loads(printed)
    if progress is False:
        for warning in re.findall(r"^(?:autotune: )?warning: (.*)", relay.said, re.MULTILINE):
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
    if status == _INCOMPLETE:
        checks = " and ".join(f"{name}={options[name]!r}" for name in _CHECKS if options.get(name))
        message = f"{command} did not pass with {checks}" if checks else f"{command} is incomplete"
        if missing := report.get("missing"):
            message += f": there is no valid result for {', '.join(map(str, missing))}"
        if checks:
            error = CheckError(f"{message}\n  hint: this exception's `report` has the details")
            error.report = report
            raise error
        warnings.warn(f"{message}; the report has the details", RuntimeWarning, stacklevel=3)
    return report
