"""An output replaces an earlier one of its kind and nothing else, and a failed write leaves nothing."""

import fcntl
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import autotune, contents, shell, trials, write_workload
from kernels import plain_kernel
from models import Sketch, noise


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.chdir(tmp_path_factory.mktemp("outputs"))
        s = Sketch(x=noise(64, 128))
        s.save(Path("small.onnx"), s.Relu(s.MatMul("x", noise(128, 128))))
        Path("io").mkdir()
        np.save("io/0.npy", noise(64, 128))
        write_workload(Path("mm.json"), [{"op": "matmul", "m": 32, "n": 32, "k": 32}])
        autotune("tune", "small.onnx", "--trials", 8, "--log", "a.log")
        autotune("tune", "mm.json", "--trials", 8, "--log", "b.log")
        autotune("tune", write_workload(Path("k.json"), [plain_kernel()]), "--trials", 1)
        return Path.cwd()


@pytest.fixture(autouse=True)
def files(originals, leaves_nothing):
    shutil.copytree(originals, ".", dirs_exist_ok=True)


def changes_nothing(line, status):
    before = contents()
    result = shell(line, status)
    assert contents() == before
    return result.stderr


# Each takes the file's name.
WRITERS = [
    "autotune analyze b.log --html",
    "autotune analyze b.log --t4",
    "autotune prune b.log -o",
    "autotune best b.log -o",
    "autotune extract small.onnx -o",
]
FOLDER_WRITERS = [
    "autotune build small.onnx -o",
    "autotune run small.onnx --repeat 1 -o",
    "autotune best a.log --emit",
    "autotune best k.log --emit",
]


@pytest.mark.parametrize("writer", WRITERS)
def test_a_log_a_model_or_a_users_file_is_replaced_only_by_force(writer):
    Path("link").symlink_to("a.log")
    for name in ("a.log", "link", "small.onnx", "mm.json", "k.c"):
        told = changes_nothing(f"{writer} {name}", 2)
        assert f"error: {name}: " in told and "--force" in told
    shell(f"{writer} new && {writer} a.log --force")
    assert Path("a.log").read_bytes() == Path("new").read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "autotune analyze --html a.log b.log",
        "autotune best a.log -o a.log",
        "autotune best - -o a.log < a.log",
        "cat a.log | autotune best - -o a.log",
        "cat a.log | autotune prune - -o a.log",
        "autotune best a.log --workload small.onnx -o small.onnx",
        "autotune run small.onnx --input x=io/0.npy -o io",
        "autotune run small.onnx -o io",
        "autotune tune mm.json --trials 1 --log small.onnx",
        "autotune tune mm.json --trials 1 --log mm.json",
    ],
)
def test_an_input_is_kept(line):
    changes_nothing(line, 2)


def test_an_earlier_output_is_kept_once_it_is_an_input():
    shell("autotune run small.onnx --repeat 1 -o out")
    assert "its own input" in changes_nothing("autotune run small.onnx --input x=out/0.npy -o out", 2)


def test_a_copy_of_a_log_and_an_excerpt_that_was_tuned_further_are_logs():
    shell("cp a.log copy.log && autotune best a.log -o best.log && autotune resume best.log --trials 1")
    for name in ("copy.log", "best.log"):
        changes_nothing(f"autotune best a.log -o {name}", 2)


def test_a_log_that_was_pruned_in_place_is_still_a_log():
    shell("autotune prune a.log -o a.log")
    assert len(trials(Path("a.log"))) == 1
    changes_nothing("autotune best b.log -o a.log", 2)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_read_only_file_is_kept_and_one_in_use_even_from_force(writer):
    shell(f"{writer} out && chmod a-w out")
    assert "read-only" in changes_nothing(f"{writer} out", 2)
    with Path("a.log").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another autotune process" in changes_nothing(f"{writer} a.log --force", 2)


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        *[("autotune build small.onnx -o", name) for name in ("CMakeLists.txt", "small.c", "small.h")],
        *[("autotune build small.onnx -o", name) for name in ("example.c", "manifest.json", "libsmall.so")],
        ("autotune build small.onnx -o", "small.weights"),
        ("autotune best a.log --emit", "CMakeLists.txt"),
        ("autotune best k.log --emit", "k.h"),
    ],
)
def test_a_folder_with_a_users_file_in_the_way_gets_nothing(writer, name):
    Path(name).write_text("mine\n")
    assert name in changes_nothing(f"{writer} .", 2)


@pytest.mark.parametrize("writer", WRITERS + FOLDER_WRITERS)
def test_an_output_replaces_one_of_its_kind_from_other_inputs(writer):
    shell(f"{writer} out")
    first = contents()
    s = Sketch(x=noise(8, 16))
    s.save(Path("small.onnx"), s.MatMul("x", noise(16, 24)))
    shutil.copy("a.log", "older.log")
    shutil.move("b.log", "a.log")
    shutil.move("older.log", "b.log")
    shell(f"{writer} out")
    assert "k.log" in writer or any(
        first[name] != now for name, now in contents().items() if name[:3] == "out"
    )


def test_an_output_that_was_edited_is_the_users():
    shell("autotune build small.onnx -o out && autotune extract small.onnx -o tasks.json")
    shell("echo '# mine' >> out/CMakeLists.txt && sed -i s/matmul/conv/ tasks.json")
    assert "edited" in changes_nothing("autotune build small.onnx -o out", 2)
    assert "edited" in changes_nothing("autotune extract small.onnx -o tasks.json", 2)


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        *[
            ("autotune build small.onnx -o", f"out/{name}")
            for name in ("CMakeLists.txt", "small.h", "example.c")
        ],
        ("autotune best k.log --emit", "out/k.h"),
        ("autotune extract small.onnx -o", "out"),
    ],
)
def test_a_text_without_a_checksum_may_have_been_edited(writer, name):
    shell(f"{writer} out && sed -i 's/ (checksum [0-9a-f]*)//' {name}")
    told = changes_nothing(f"{writer} out", 2)
    assert name in told and "--force" in told
    shell(f"{writer} out --force && {writer} out")


@pytest.mark.parametrize("writer", WRITERS + FOLDER_WRITERS)
def test_a_write_that_fails_leaves_nothing(writer):
    assert "File too large" in changes_nothing(f"ulimit -f 0; {writer} out", 3)
    assert "standard output" in changes_nothing(f"{writer} out > /dev/full", 3)


def test_a_write_that_fails_midway_leaves_the_earlier_output_whole():
    shell("autotune build small.onnx -o out")
    changes_nothing("ulimit -f 4; autotune build small.onnx --log a.log -o out", 3)


def test_results_that_cannot_be_printed_are_an_error_and_stay_in_the_log():
    assert "standard output" in shell("autotune tune mm.json --trials 2 --json > /dev/full", 3).stderr
    assert len(trials(Path("mm.log"))) == 2
    shell("autotune --help >&-", 3)


def test_an_error_that_cannot_be_printed_keeps_its_status():
    shell("autotune best nope.log 2> /dev/full", 2)
    assert json.loads(shell("autotune tune mm.json --trials 2 --json 2> /dev/full").stdout)["new_trials"] == 2
