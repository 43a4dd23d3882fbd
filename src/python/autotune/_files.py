"""Where the package keeps the program and the library."""

from pathlib import Path

_FOLDER = Path(__file__).absolute().parent

EXECUTABLE = str(_FOLDER / "bin" / "autotune")
LIBRARY = str(_FOLDER / "lib" / "libautotune.so")
