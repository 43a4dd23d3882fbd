"""Building and running an application from what `best --emit` writes."""

import subprocess
from pathlib import Path
from typing import Any

from harness import (
    TIMEOUT_SECONDS,
    autotune,
    write_workload,
)
from kernels import LOG, WORKLOAD

PROLOGUE = r"""
#include <stdio.h>
#include <string.h>
#include "autotune_winners.h"
static void show(const autotune_winner* w) { puts(w ? w->name : autotune_error()); }
static void call(const autotune_winner* w, const void* const* arguments, int count) {
  autotune_program* program = autotune_load(w);
  if (autotune_call(program, arguments, count) != 0) puts(autotune_error());
  autotune_release(program);
}
"""


def run(*words: object) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def build(folder: Path, *settings: str) -> str:
    """Returns what configuring has said."""
    configured = run("cmake", "-S", folder, "-B", folder / "build", *settings)
    run("cmake", "--build", folder / "build", "--parallel", 2)
    return " ".join((configured.stdout + configured.stderr).split())


def application(
    body: str, *logs: object, more: str = "", prologue: str = "", settings: tuple[str, ...] = ()
) -> list[str]:
    """The lines that a C program prints. `more` goes into its CMakeLists.txt."""
    folder = Path("my app")
    autotune("best", *(logs or [LOG]), "--emit", folder / "tuned")
    (folder / "main.c").write_text(f"{PROLOGUE}{prologue}\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nadd_subdirectory(tuned)\n"
        f"add_executable(app main.c)\ntarget_link_libraries(app PRIVATE autotune_winners)\n{more}\n"
    )
    Path("said").write_text(build(folder, *settings))
    return run(folder / "build/app").stdout.splitlines()


def tune(*tasks: dict[str, Any], trials: int = 1, flags: tuple[str, ...] = ()) -> None:
    autotune("tune", write_workload(WORKLOAD, list(tasks)), "--trials", trials, *flags)
