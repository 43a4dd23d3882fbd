"""Timing calls in turns, which is how every race of whole models is run."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from catalogue import Model, report
from library import opened

SECONDS_A_TURN = 0.08
SECONDS_TO_STOP_SPINNING = 0.1


@contextmanager
def built(model: Model, folder: Path, *flags: object) -> Iterator[Callable[[], object]]:
    """A call of the model's library. Like the peers, it is called from Python."""
    report("build", model.path, *model.tuning_flags(), "-o", folder, "--name", folder.name, *flags)
    with opened(folder) as library:
        yield library.prepare(model.inputs).run


def turn(call: Callable[[], object]) -> float:
    time.sleep(SECONDS_TO_STOP_SPINNING)
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS_A_TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])
