"""The `autotune` command, and `python -m autotune`: this process becomes the program."""

import os
import signal
import sys
from typing import NoReturn

from ._files import EXECUTABLE


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(EXECUTABLE, [EXECUTABLE, *sys.argv[1:]])


if __name__ == "__main__":
    main()
