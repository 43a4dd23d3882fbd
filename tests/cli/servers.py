"""Real servers for the tests to start and stop. They listen on loopback only."""

import os
import queue
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import EXECUTABLE, TIMEOUT_SECONDS, wait_until

LOOPBACK = "127.0.0.1"


@contextmanager
def daemon(*words: object, log: Path, env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("wb") as said,
        subprocess.Popen(
            list(map(str, words)), stdin=subprocess.DEVNULL, stdout=said, stderr=said, env=env, cwd="/"
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Sshd:
    folder: Path
    port: int
    process: subprocess.Popen[bytes]

    def flags(self, port: int | None = None, path: object = EXECUTABLE) -> list[str]:
        options = ["-Fnone", f"IdentityFile={self.folder}/id", "IdentitiesOnly=yes", "LogLevel=ERROR"]
        options += [f"UserKnownHostsFile={self.folder}/known", "StrictHostKeyChecking=accept-new"]
        device = ["--device", f"ssh://{LOOPBACK}:{port or self.port}", "--remote-path", str(path)]
        return device + [word for option in options for word in ("--ssh-option", option)]


@contextmanager
def sshd(folder: Path, login: str = "true") -> Iterator[Sshd]:
    """`login` is a shell command that runs before each session's own, as a login script does."""
    unpacked = EXECUTABLE.parent / "sshd/usr/sbin/sshd"
    program = unpacked if unpacked.exists() else shutil.which("sshd", path="/usr/sbin:/usr/bin")
    if program is None:
        pytest.skip("there is no sshd")
    for key in ("host", "id"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port = free_port()
    # An empty home keeps the user's start-up files out of it, and the folder marks the session's processes.
    (folder / "config").write_text(f"""
        ListenAddress {LOOPBACK}:{port}
        HostKey {folder}/host
        AuthorizedKeysFile {folder}/id.pub
        PidFile none
        StrictModes no
        UsePAM no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
        SetEnv HOME={folder} TMPDIR={os.environ.get("TMPDIR", "/tmp")}
        ForceCommand cd {folder}; {login}; eval "exec $SSH_ORIGINAL_COMMAND"
        """)
    log = folder / "sshd.log"
    with daemon(program, "-D", "-e", "-f", folder / "config", log=log) as process:
        wait_until(lambda: process.poll() is not None or "listening" in log.read_text(), "sshd listens")
        assert process.poll() is None, log.read_text()
        yield Sshd(folder, port, process)


class Relay:
    """A link to a port that can be slow, and can be cut."""

    def __init__(self, port: int, delay: float = 0) -> None:
        self._listener = socket.create_server((LOOPBACK, 0))
        self._open: list[socket.socket] = []
        self._delay = delay
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def cut(self) -> None:
        ends, self._open = self._open, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self, port: int) -> None:
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection((LOOPBACK, port))
                self._open += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    line: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()
                    threading.Thread(target=self._read, args=(source, line), daemon=True).start()
                    threading.Thread(target=self._write, args=(sink, line), daemon=True).start()

    def _read(self, source: socket.socket, line: queue.SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            while piece := source.recv(1 << 18):
                line.put((time.monotonic() + self._delay, piece))
        line.put((time.monotonic() + self._delay, b""))

    @staticmethod
    def _write(sink: socket.socket, line: queue.SimpleQueue[tuple[float, bytes]]) -> None:
        with suppress(OSError):
            while True:
                due, piece = line.get()
                time.sleep(max(due - time.monotonic(), 0))
                if not piece:
                    sink.shutdown(socket.SHUT_WR)
                    return
                sink.sendall(piece)


@dataclass
class Slurm:
    prefix: list[str]  # runs a command inside the cluster's network

    def run(self, *words: object) -> str:
        command = [*self.prefix, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS).stdout

    def jobs(self, state: str) -> list[str]:
        return self.run("squeue", "--noheader", "--format=%i", f"--states={state}").split()


@contextmanager
def slurm(folder: Path) -> Iterator[Slurm]:
    """One node with two CPUs, in a network of its own that has nothing but loopback."""
    if shutil.which("slurmd") is None or subprocess.run(["unshare", "-n", "-u", "true"]).returncode != 0:
        pytest.skip("Slurm's test needs slurmd, and root's right to make a network namespace")
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost=localhost({LOOPBACK})
        SlurmUser=root
        AuthInfo=socket={folder}/munge.sock
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool
        SlurmctldPidFile={folder}/slurmctld.pid
        SlurmdPidFile={folder}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU
        SlurmdParameters=config_overrides
        NodeName=localhost NodeAddr={LOOPBACK} CPUs=2 Features=fast
        PartitionName=main Nodes=localhost Default=YES
        """)
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    # Without a second address, the daemons find no network at all.
    network = "hostname localhost; ip link set lo up; ip addr add 127.0.0.2/8 dev lo"
    munge = f"munged -F -f --key-file=key --socket={folder}/munge.sock --pid-file=munge.pid --seed-file=seed"
    with ExitStack() as stack:
        script = f"{network}; cd {folder}; exec {munge}"
        first = stack.enter_context(
            daemon("unshare", "-n", "-u", "sh", "-c", script, log=folder / "munge.log")
        )
        wait_until((folder / "munge.sock").exists, "munged listens")
        cluster = Slurm(
            ["nsenter", "-n", "-u", "-t", str(first.pid), "env", f"SLURM_CONF={folder}/slurm.conf"]
        )
        stack.enter_context(daemon(*cluster.prefix, "slurmctld", "-D", "-c", log=folder / "slurmctld.log"))
        stack.enter_context(
            daemon(*cluster.prefix, "slurmd", "-D", "-N", "localhost", log=folder / "slurmd.log")
        )
        wait_until(
            lambda: cluster.run("sinfo", "--noheader", "--format=%T").strip() == "idle", "the node is up"
        )
        yield cluster
