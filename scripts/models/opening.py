"""What opening a model costs a new process: opening.py provider|plain MODEL THREADS [LOG]

It prints JSON. It imports little, so that the peak memory is the session's.
"""

import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from catalogue import peer, with_inputs
from provided import provided

REPEATS = 5


def main(side: str, model: str, threads: str, log: str | None = None) -> None:
    path = Path(model)
    open_it = partial(partial(provided, log=log) if side == "provider" else peer, path, int(threads))
    rows = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        session = open_it()
        opened = time.perf_counter()
        inputs = with_inputs(path, session).inputs
        fed = time.perf_counter()
        session.run(None, inputs)
        ran = time.perf_counter() - fed
        peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        rows.append((opened - start, opened - start + ran, int(peak) / 1024))
        del session
    figures = {
        "First opening, ms": 1e3 * rows[0][0],
        "The same with one run, ms": 1e3 * rows[0][1],
        "A later opening, ms": 1e3 * statistics.median(row[0] for row in rows[1:]),
        "That with one run, ms": 1e3 * statistics.median(row[1] for row in rows[1:]),
        "Peak memory after the first run, MiB": rows[0][2],
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
