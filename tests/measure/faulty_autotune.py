#!/usr/bin/env python3
"""Stands in for $AUTOTUNE, with a builder that misbehaves on request.

It is started through a link in a test's folder. The config {"act": NAME} gets the reply stored there as
NAME, or for "crash" and "hang" does just that. "once" kills the first builder that meets it, and is then
a stored reply too. While a file "broken" is there, nothing starts.
"""

import os
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path
from typing import IO

HEADER = struct.Struct("<4sHHI")
FOLDER = Path(sys.argv[0]).parent
REAL = [os.environ["AUTOTUNE"], *sys.argv[1:]]


def read_frame(stream: IO[bytes]) -> bytes:
    header = stream.read(HEADER.size)
    return header + stream.read(HEADER.unpack(header)[-1]) if header else b""


def act(name: str) -> bytes:
    if name == "crash":
        print("LLVM ERROR: staged", file=sys.stderr, flush=True)
        os.abort()
    if name == "hang":
        signal.pause()
    if name == "once" and not (FOLDER / "killed").exists():
        (FOLDER / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return (FOLDER / name).read_bytes()


def main() -> None:
    if (FOLDER / "broken").exists():
        sys.exit("libbroken.so: cannot open shared object file")
    if sys.argv[1] != "builder":
        os.execv(REAL[0], REAL)
    builder = subprocess.Popen(REAL, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert builder.stdin and builder.stdout
    while request := read_frame(sys.stdin.buffer):
        if staged := re.search(rb'"act": ?"(\w+)"', request):
            reply = act(staged[1].decode())
        else:
            builder.stdin.write(request)
            builder.stdin.flush()
            reply = read_frame(builder.stdout)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
