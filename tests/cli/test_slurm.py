"""Tuning under a real Slurm of one node."""

import subprocess
from contextlib import contextmanager

import pytest
from harness import check_log, command, trials, wait_for_trials, wait_until
from servers import slurm


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@contextmanager
def tuning(cluster, said, *arguments):
    with (
        said.open("w") as errors,
        subprocess.Popen(cluster.prefix + command("tune", *arguments), stderr=errors) as run,
    ):
        try:
            yield run
        finally:
            run.kill()
    wait_until(lambda: not cluster.jobs("PENDING,RUNNING,COMPLETING"), "no job is left")


def test_two_workers_share_a_run_and_a_cancelled_one_loses_nothing(cluster, workload, log, tmp_path):
    flags = ["--device", "slurm://main", "--slurm-count", 2, "--slurm-constraint", "fast", "--threads", 1]
    with tuning(cluster, tmp_path / "said", workload, "--trials", 120, *flags) as run:
        wait_for_trials(run, log, 40)
        jobs = cluster.jobs("RUNNING")
        assert len(jobs) == 2
        cluster.run("scancel", jobs[0])
        assert run.wait() == 0
    check_log(log)
    assert len(trials(log)) == 120
    assert {trial["device"] for trial in trials(log)} == {"slurm://main", "slurm://main #2"}
    assert "CANCELLED" in (tmp_path / "said").read_text()


def test_a_wait_in_the_queue_is_shown_and_outlasts_the_time_to_reconnect(cluster, workload, log, tmp_path):
    said = tmp_path / "said"
    partition = ["scontrol", "update", "PartitionName=main"]
    with tuning(
        cluster, said, workload, "--trials", 60, "--device", "slurm://", "--reconnect-timeout", "1s"
    ) as run:
        wait_for_trials(run, log, 10)
        cluster.run(*partition, "State=DOWN")
        cluster.run("scancel", *cluster.jobs("RUNNING"))
        wait_until(lambda: "waiting in the queue" in said.read_text() or run.poll(), "the wait is shown")
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(2)
        cluster.run(*partition, "State=UP")
        assert run.wait() == 0
    check_log(log)


def test_a_killed_host_leaves_no_job_running_or_waiting(cluster, workload, log, tmp_path):
    flags = ["--device", "slurm://", "--slurm-count", 2, "--slurm-exclusive"]
    with tuning(cluster, tmp_path / "said", workload, "--time", "5m", *flags) as run:
        wait_for_trials(run, log, 5)
        assert (len(cluster.jobs("RUNNING")), len(cluster.jobs("PENDING"))) == (1, 1)


def test_what_slurm_refuses_is_passed_on(cluster, workload, tmp_path):
    with tuning(cluster, tmp_path / "said", workload, "--device", "slurm://", "--slurm-gres", "gpu:1") as run:
        assert run.wait() == 3
    assert "gres" in (tmp_path / "said").read_text().lower()
