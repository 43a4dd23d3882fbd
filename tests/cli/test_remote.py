"""Tuning over ssh, through a command, and on several devices at once."""

import json
import re
import shlex
import socket
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    BOARD,
    BOARD_CC,
    EXAMPLES,
    EXECUTABLE,
    ON_BOARD,
    SANITIZED,
    SERVE,
    autotune,
    check_log,
    complete_lines,
    needs_board,
    needs_toolkit,
    processes_in,
    records,
    report,
    running,
    shared,
    trials,
    wait_for_trials,
    wait_until,
    write_workload,
)
from servers import LOOPBACK, Relay, sshd

ON_HASWELL = f"exec:qemu-x86_64 -cpu Haswell {SERVE}"


@pytest.fixture
def server(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd"), login="echo Welcome to ATUN board; echo late >&2") as server:
        yield server
    wait_until(lambda: not processes_in(server.folder), "the remote processes have ended")


@pytest.mark.parametrize(("target", "count"), [("cpu", 64), ("opencl", 16)])
def test_awkward_shapes_tune_over_ssh_despite_a_talking_login(server, tmp_path, target, count):
    result = report(
        "tune", shared("workloads/awkward.json"), "--target", target, "--trials", count, *server.flags()
    )
    assert result["missing"] == []
    check_log(tmp_path / "awkward.log")


def test_a_cut_connection_loses_nothing_and_blames_nobody(server, workload, log):
    with (
        Relay(server.port) as relay,
        running("tune", workload, "--trials", 150, *server.flags(relay.port)) as run,
    ):
        for _ in range(10):
            wait_for_trials(run, log, len(trials(log)) + 5)
            before = complete_lines(log)
            relay.cut()
        assert run.wait() == 0
    assert log.read_bytes().startswith(before)
    assert len(trials(log)) == 150
    check_log(log)


def test_with_no_device_left_the_run_ends_and_can_be_resumed(server, workload, log):
    flags = ["--trials", 100, "--reconnect-timeout", "1s"]
    with Relay(server.port) as relay, running("tune", workload, *flags, *server.flags(relay.port)) as run:
        wait_for_trials(run, log, 10)
        relay.close()
        assert run.wait() == 3
    assert {trial["blame"] for trial in trials(log) if trial["error_no"]} == {"environment"}
    assert "no device is left" in trials(log)[-1]["message"]
    autotune("resume", log, *server.flags())
    assert len(trials(log)) == 100


def test_a_killed_host_leaves_no_remote_process_even_in_an_endless_kernel(server, tmp_path):
    (tmp_path / "spin.c").write_text(
        '#include <stdio.h>\nvoid f(int* y) { fopen("spinning", "w"); for (;;); }'
    )
    output = {"name": "y", "role": "output", "dtype": "int32", "shape": [1]}
    task = {"op": "kernel", "language": "c", "source": "spin.c", "entry": "f", "knobs": {"A": [1]}}
    write_workload(tmp_path / "spin.json", [task | {"arguments": [output]}])
    with running("tune", "spin.json", "--run-timeout", "10m", *server.flags()):
        wait_until((server.folder / "spinning").exists, "the kernel runs")
        assert len(processes_in(server.folder)) == 2
    killed = time.monotonic()
    wait_until(lambda: not processes_in(server.folder), "the remote processes have ended")
    assert time.monotonic() - killed < 10


def test_a_remote_path_is_never_a_shell_word(server, workload):
    odd = server.folder / "a b; touch oops $(touch oops) 'c"
    odd.symlink_to(EXECUTABLE)
    autotune("tune", workload, "--trials", 2, *server.flags(path=odd))
    assert not (server.folder / "oops").exists()


def test_what_stops_a_dial_is_named(server, workload):
    missing = autotune("tune", workload, *server.flags(path="/no/such/autotune"), status=3).stderr
    assert "/no/such/autotune" in missing and "status 127" in missing and "--remote-path" in missing
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        refused = autotune("tune", workload, *server.flags(deaf.getsockname()[1]), status=3).stderr
    assert "Connection refused" in refused


def test_doctor_and_replay_reach_the_device(server, workload, log):
    found = report("doctor", "--target", "cpu", *server.flags())["targets"]
    assert [(entry["status"], entry["on"]) for entry in found] == [("works", server.flags()[1])]
    autotune("tune", workload, "--trials", 2, *server.flags())
    assert report("replay", log, "--line", 2, *server.flags())["fresh"]["error_no"] == 0


@pytest.mark.parametrize(
    "flags",
    [
        ["--device", "ssh://-oProxyCommand=false"],
        ["--device", "ssh://a;b"],
        ["--device", "ssh://-l@host"],
        ["--device", "ssh://host:99999"],
        ["--device", "ssh://host/bin/autotune"],
        ["--device", "ssh://"],
        ["--device", "slurm://--pty"],
        ["--device", "exec: "],
        ["--device", "telnet://host"],
        ["--ssh-option", "Port=1"],
        ["--slurm-gres", "gpu:1"],
        ["--device", "slurm://", "--slurm-count", "100000"],
    ],
)
def test_a_malformed_device_is_refused_before_anything_starts(workload, log, monkeypatch, flags):
    monkeypatch.setenv("PATH", "")
    assert "--" in autotune("tune", workload, *flags, status=2).stderr
    assert not log.exists()


def test_a_log_never_starts_a_launcher(workload, log, tmp_path):
    device = f"exec:touch started; {SERVE}"
    autotune("tune", workload, "--trials", 2, "--device", device)
    (tmp_path / "started").unlink()
    before = log.read_bytes()
    for command in (["resume", log, "--trials", 1], ["replay", log, "--line", 2]):
        assert device in autotune(*command, status=2).stderr
    assert log.read_bytes() == before
    autotune("resume", log, "--trials", 1, "--device", "local")
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (r"printf 'ATUN\377\0\5\0\0\0\0\0'; cat >/dev/null", "protocol version 255, and this one version 13"),
        (r"printf 'ATUN\15\0\1\0\377\377\377\377'; cat >/dev/null", "the limit is"),
        (r"printf 'ATUN\15\0\1\0\3\0\0\0abc'; cat >/dev/null", "cut short"),
        ("yes", "does not speak autotune's protocol"),
        ("echo no such container", "no such container"),
    ],
)
def test_garbage_is_an_error_of_the_environment(workload, command, cause):
    assert cause in autotune("tune", workload, "--device", f"exec:{command}", status=3).stderr


def test_devices_share_a_run_and_one_that_is_lost_leaves_its_trials_to_the_others(workload, log, tmp_path):
    once = f"exec:mkdir used && echo $$ >pid && exec {SERVE}"
    with running("tune", workload, "--trials", 120, "--device", once, "--device", "local") as run:
        wait_for_trials(run, log, 40)
        subprocess.run(["kill", "-9", (tmp_path / "pid").read_text().strip()], check=True)
        assert run.wait() == 0
    check_log(log)
    assert len(trials(log)) == 120
    assert {trial["device"] for trial in trials(log)[:40]} == {once, "local"}
    assert {trial["device"] for trial in trials(log)[-20:]} == {"local"}
    assert [record["type"] for record in records(log)].count("final") == 2


@needs_toolkit
def test_several_local_gpus_are_pooled(stand_in, workload, log):
    stand_in.setenv("STAND_IN_DEVICES", "2")
    autotune("tune", workload, "--target", "cuda:0,1", "--trials", 4)
    check_log(log)
    assert {trial["device"] for trial in trials(log)} == {"local cuda:0", "local cuda:1"}


@needs_board
def test_mixed_identities_are_refused_by_name(workload, log):
    said = autotune("tune", workload, "--device", "local", "--device", ON_BOARD, status=2).stderr
    assert ON_BOARD in said and "/neon/" in said and "local is cpu/" in said
    assert not log.exists()


@pytest.mark.parametrize(
    ("device", "isa"),
    [
        pytest.param(ON_BOARD, "neon", marks=needs_board),
        pytest.param(ON_HASWELL, "avx2", marks=pytest.mark.skipif(SANITIZED, reason="qemu cannot run ASan")),
    ],
)
def test_the_host_builds_for_what_the_worker_reports(tmp_path, device, isa):
    result = report("tune", shared("workloads/awkward.json"), "--trials", 32, "--device", device)
    assert f"/{isa}/" in result["target"] and result["missing"] == []
    check_log(tmp_path / "awkward.log")


@needs_board
def test_a_c_kernel_is_cross_compiled(tmp_path):
    autotune("tune", EXAMPLES / "kernels" / "matmul.json", "--trials", 2, "--device", ON_BOARD)
    check_log(tmp_path / "matmul.log")


@needs_board
def test_the_device_build_needs_only_glibc_2_31():
    said = subprocess.run(["readelf", "-dV", BOARD], capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"\[lib(\S+)\.so", said)) <= {"c", "m", "dl", "pthread"}
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", said)) <= 31


@needs_board
def test_a_kernel_that_needs_a_newer_system_than_the_boards_is_told_of_a_compiler_that_serves():
    Path("threads.cpp").write_text(
        "#include <pthread.h>\n"
        "static void* fill(void* y) { try { throw A; } catch (int a) { *(int*)y = a; } return y; }\n"
        "void f(int* y) { pthread_t t; pthread_create(&t, 0, fill, y); pthread_join(t, 0); }"
    )
    output = {"name": "y", "role": "output", "dtype": "int32", "shape": [1], "expected_value": 5}
    task = {"op": "kernel", "language": "c++", "source": "threads.cpp", "entry": "f", "knobs": {"A": [5]}}
    write_workload(Path("threads.json"), [task | {"arguments": [output]}])
    said = autotune("tune", "threads.json", "--trials", 1, "--device", ON_BOARD, status=1).stderr
    assert "older than the compiler's" in said
    autotune(
        "tune", "threads.json", "--trials", 1, "--device", ON_BOARD, "--cc", BOARD_CC, "--log", "old.log"
    )
    check_log(Path("old.log"))


@needs_board
def test_the_device_build_lists_its_devices():
    words = [*shlex.split(ON_BOARD.removeprefix("exec:"))[:-1], "doctor", "--json"]
    cpu = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["targets"][0]
    assert (cpu["target"], cpu["device"]["isa"]) == ("cpu", "neon")


def test_a_device_that_never_answers_does_not_hold_up_the_others(workload, log):
    result = report("tune", workload, "--trials", 4, "--device", "local", "--device", "exec:exec sleep 600")
    assert result["new_trials"] == 4 and result["elapsed_seconds"] < 60


def test_a_kernel_that_brings_its_device_down_does_not_hold_up_the_run(tmp_path):
    (tmp_path / "down.c").write_text(
        "#include <unistd.h>\nint kill(int, int);\nvoid f(int* y) { kill(getppid(), 9); pause(); }"
    )
    output = {"name": "y", "role": "output", "dtype": "int32", "shape": [1]}
    task = {"op": "kernel", "language": "c", "source": "down.c", "entry": "f", "knobs": {"A": [1]}}
    write_workload(tmp_path / "down.json", [task | {"arguments": [output]}])
    said = autotune("tune", "down.json", "--trials", 2, "--device", f"exec:exec {SERVE}", status=1).stderr
    assert "the device was lost each time" in said
