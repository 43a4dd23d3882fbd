"""Passes on what the program says on its standard error, and keeps back an error for the exception.

It goes through `sys.stderr`, which in a notebook is not descriptor 2.
"""

import codecs
import contextlib
import os
import sys
import termios
import tty
from collections.abc import Callable

Progress = bool | Callable[[str], object]

_ERROR = "autotune: error: "


def _terminal() -> int | None:
    try:
        return sys.stderr.fileno() if sys.stderr.isatty() else None
    except (AttributeError, OSError, ValueError):
        return None


class Relay:
    """The program writes to `writer`. If ours is a terminal then so is that, for the live table."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = ""
        self.said = ""  # all that came before any error
        self.error: str | None = None
        self._terminal = _terminal() if progress is True else None
        self.reader, self.writer = os.pipe() if self._terminal is None else os.openpty()
        if self._terminal is not None:
            tty.setraw(self.writer)
            self._copy_size()

    def _copy_size(self) -> None:
        if self._terminal is not None:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self.reader, termios.tcgetwinsize(self._terminal))

    def pass_on(self) -> bool:
        """Waits for the next piece. False at the end."""
        try:
            piece = os.read(self.reader, 1 << 16)
        except OSError:  # how a terminal ends
            piece = b""
        text = self._decoder.decode(piece, final=not piece)
        if self.error is not None:
            self.error += text
        else:
            text, found, error = text.partition(_ERROR)
            self.error = error if found else None
            self._show(text)
        return bool(piece)

    def silence(self) -> None:
        self._progress = False

    def _show(self, text: str) -> None:
        if self._terminal is None:  # a live table would grow without end
            self.said += text
        if callable(self._progress):
            *lines, self._line = (self._line + text).split("\n")
            for line in lines:
                self._progress(line)
        elif self._progress and text and sys.stderr is not None:
            sys.stderr.write(text)
            sys.stderr.flush()
            self._copy_size()
