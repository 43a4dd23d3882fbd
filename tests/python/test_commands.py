"""`tune` and the reports, which go through the bundled program."""

import contextlib
import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import autotune
import pytest
from samples import TOKENS, save_encoder


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    model, log = save_encoder(folder / "model.onnx"), folder / "model.log"
    with contextlib.redirect_stderr(io.StringIO()) as notebook:
        report = autotune.tune(model, trials=6, log=log, dims=TOKENS, typical={"tokens": [8, 16]}, threads=1)
    return model, log, report, notebook.getvalue()


def test_tune_shows_progress_on_pythons_stream_and_returns_the_report(tuned):
    _, log, report, shown = tuned
    assert (report["log"], report["new_trials"], report["missing"]) == (str(log), 6, [])
    assert "/1t/" in report["target"] and "searching" in shown


def test_the_reports_are_plain_data(tuned):
    model, log, report, _ = tuned
    name = report["tasks"][0]["name"]
    assert autotune.analyze([log])["records"] == 6
    assert name in str(autotune.best(log, output="best.log")) and Path("best.log").exists()
    assert autotune.compare(log, "best.log", fail_over="5%")["tasks"][0]["name"] == name
    assert autotune.extract(model, shapes={"ids": [1, (1, 64)]})["tasks"][0]["name"] == name
    assert os.listdir() == ["best.log"]
    assert autotune.doctor(target="cpu")["targets"][0]["status"] == "works"


def test_a_failed_check_raises_with_its_report(tuned):
    model, log, *_ = tuned
    autotune.tune(model, trials=1, log="other.log", dims={"tokens": 3}, threads=1, progress=False)
    with pytest.raises(autotune.CheckError, match="fail_over='5%'") as caught:
        autotune.compare(log, "other.log", fail_over="5%")
    assert "lost" in [task["status"] for task in caught.value.report["tasks"]]


@pytest.mark.parametrize("name", ["-", "--json", "[a,b]", "a b;$c\n", "best"])
def test_a_path_is_only_ever_a_path(tuned, name):
    shutil.copy(tuned[1], name)
    assert autotune.analyze(name)["records"] == 6


def test_an_error_has_the_programs_message_and_pythons_cure(capsys):
    with pytest.raises(autotune.InputError, match=r"(?s)^model.onnx: .*'tokens' open.*--dim is dims="):
        autotune.tune(save_encoder(), time=1)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"dims": {"tokens": 1.5}}, "dims: 'tokens' cannot be 1.5"),
        ({"log": ""}, "log is empty"),
        ({"time": "soon"}, "soon"),
        ({"tumer": "ga"}, "--tumer"),
    ],
)
def test_a_bad_option_is_named(options, complaint):
    with pytest.raises(autotune.InputError, match=complaint):
        autotune.tune(save_encoder(), **options)


def processes_in(folder):
    found = set()
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink() == folder:
                found.add(int(link.parent.name))
    return found


def test_ctrl_c_keeps_the_log_and_leaves_no_process():
    def interrupt(line):
        if line.startswith("searching") and not pressed:
            pressed.append(processes_in(Path.cwd()))
            os.kill(os.getpid(), signal.SIGINT)

    pressed = []
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with pytest.raises(KeyboardInterrupt):
        autotune.tune(save_encoder("-m.onnx"), time=600, log="-m.log", dims=TOKENS, progress=interrupt)
    signal.signal(signal.SIGINT, handler)
    assert len(pressed[0]) > 1 and processes_in(Path.cwd()) == {os.getpid()}
    assert autotune.resume("-m.log", trials=2, progress=False)["new_trials"] == 2


def test_the_tuner_ends_with_its_python():
    save_encoder()
    script = """import autotune, os
autotune.tune("model.onnx", time=600, dims={"tokens": 8},
              progress=lambda line: line.startswith("searching") and os.kill(os.getpid(), 9))"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == -signal.SIGKILL
    deadline = time.monotonic() + 30
    while processes_in(Path.cwd()) != {os.getpid()}:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_terminal_gets_the_live_table(monkeypatch):
    def watch():
        with contextlib.suppress(OSError):
            while piece := os.read(screen, 4096):
                shown.append(piece)

    shown = []
    screen, device = os.openpty()
    watcher = threading.Thread(target=watch)
    watcher.start()
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setenv("TERM", "xterm")
        autotune.tune(save_encoder(), trials=2, dims=TOKENS)
    watcher.join()
    os.close(screen)
    assert b"\x1b[J" in b"".join(shown)
