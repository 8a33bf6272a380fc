"""Child processes that all end when their owner does."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path


class Processes:
    def __init__(self) -> None:
        self._started: list[subprocess.Popen[bytes]] = []

    def start(
        self, command: Sequence[str], log: Path, cwd: Path, env: Mapping[str, str] | None = None
    ) -> "subprocess.Popen[bytes]":
        """In a process group of its own, so that what it starts ends with it."""
        with log.open("ab") as output:
            process = subprocess.Popen(
                command, cwd=cwd, env=env or {}, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0
            )
        self._started = [*(other for other in self._started if other.returncode is None), process]
        return process

    def stop(self) -> None:
        # Nothing here holds data worth a clean shutdown.
        for process in reversed(self._started):
            if process.returncode is None:
                kill_group(process)


def kill_group(process: "subprocess.Popen[bytes] | subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def descendants(pid: int) -> list[int]:
    """Pulumi puts each plugin in a process group of its own, so they have to be found by parent."""
    children: dict[int, list[int]] = {}
    if Path("/proc/self/stat").exists():
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                children.setdefault(int(stat.read_text().rpartition(")")[2].split()[1]), []).append(
                    int(stat.parent.name)
                )
    else:
        listing = subprocess.run(["ps", "-axo", "pid=,ppid="], capture_output=True, text=True, check=False).stdout
        for child, parent in (line.split() for line in listing.splitlines()):
            children.setdefault(int(parent), []).append(int(child))
    found = [pid]
    for parent in found:
        found += children.get(parent, [])
    return found[1:]


def kill_tree(process: "subprocess.Popen[str]") -> None:
    if process.poll() is None:
        process.send_signal(signal.SIGSTOP)
        for pid in descendants(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        kill_group(process)
