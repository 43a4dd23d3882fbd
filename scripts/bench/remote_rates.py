"""The measuring behind scripts/bench/remote, on the servers that the tests use."""

import sys
import tempfile
from pathlib import Path

from harness import EXECUTABLE, report, trials
from servers import Relay, sshd

ROUND_TRIP_SECONDS = 0.02
STAND_IN_TRIAL = "500ms"


def rate(workload: str, seconds: str, *flags: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        report("tune", workload, "--time", f"{seconds}s", "--log", log, *flags)
        assert all(trial["error_no"] == 0 for trial in trials(log))
        return len(trials(log)) / float(seconds)


def main(workload: str, seconds: str) -> None:
    local = rate(workload, seconds)
    print(f"local: {local:.1f} trials a second", flush=True)
    with tempfile.TemporaryDirectory() as folder, sshd(Path(folder)) as server:
        direct = rate(workload, seconds, *server.flags())
        print(f"ssh: {direct:.1f} ({direct / local:.2f}x)", flush=True)
        with Relay(server.port, delay=ROUND_TRIP_SECONDS / 2) as relay:
            slow = rate(workload, seconds, *server.flags(relay.port))
        print(
            f"ssh, {ROUND_TRIP_SECONDS * 1e3:.0f} ms a round trip: {slow:.1f} ({slow / local:.2f}x)",
            flush=True,
        )
    device = f"exec:{EXECUTABLE.parent / 'stand_in_device'} {STAND_IN_TRIAL}"
    for count in (1, 8, 64):
        pooled = rate(workload, seconds, *["--device", device] * count)
        print(f"{count} stand-ins, {STAND_IN_TRIAL} a trial: {pooled:.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
