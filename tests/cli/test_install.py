"""What `cmake --install` leaves works by itself."""

import gzip
import re
import subprocess
from pathlib import Path

import pytest
from harness import EXECUTABLE


def output(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", EXECUTABLE.parent, "--prefix", folder)
    return folder


def test_the_installed_program_tunes_an_installed_example(prefix):
    program = prefix / "bin/autotune"
    assert re.fullmatch(r"autotune \S+\nLLVM \d+\S+\nXGBoost \d+\S+\n", output(program, "--version"))
    output(program, "tune", prefix / "share/autotune/examples/quickstart.json", "--trials", "8")
    assert Path("quickstart.log").exists() and (prefix / "share/autotune/schemas/log.schema.json").exists()


def test_the_library_is_installed_with_a_header_that_needs_no_other(prefix):
    Path("version.c").write_text(
        "#include <autotune.h>\n#include <stdio.h>\nint main(void) { puts(autotune_version()); }"
    )
    (folder,) = {path.parent for path in prefix.rglob("libautotune.so*")}
    # Only compiled: a library that was built with sanitizers links and runs only with their run time.
    output("cc", "-c", f"-I{prefix}/include", "version.c")
    assert (folder / "libautotune.so").resolve() == folder / "libautotune.so.1"
    assert " T autotune_version" in output("nm", "--dynamic", folder / "libautotune.so")
    assert not (prefix / "autotune").exists()


def test_the_manual_page_has_each_flag_with_its_meaning(prefix):
    page = (
        gzip.decompress((prefix / "share/man/man1/autotune.1.gz").read_bytes()).decode().replace("\\-", "-")
    )
    assert ".B --log LOG\n\\&The log, created" in page
    assert ".B --shape INPUT=1x3x224x224 ...\n\\&The shape of" in page
    assert ".SS replay" in page and ".SS builder" not in page


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["resume", "replay"]),
        ("tune --tr", ["--trials"]),
        ("tune x --tuner g", ["ga", "grid"]),
        ("tune x", []),
    ],
)
def test_completion(prefix, typed, offered):
    script = (
        """. "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _autotune; echo "${COMPREPLY[@]}" """
    )
    completion = prefix / "share/bash-completion/completions/autotune"
    assert (
        output("bash", "-c", script, "-", completion, prefix / "bin/autotune", *typed.split()).split()
        == offered
    )
