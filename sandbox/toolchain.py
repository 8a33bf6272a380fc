"""The programs that a rehearsal needs, installed once into a per-user cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from ..operations.chart_download import offline
from . import provider_build
from .errors import SandboxError

Progress = Callable[[str], None]

CONTROL_PLANE_PACKAGES = (
    "kubernetes-server=1.34",
    "kubernetes-client=1.34",
    "etcd=3.4",
    "kubernetes-helm=4",
    "pulumi-core=3.125",
    "pulumi-sdk-python=3.125",
)
PROVIDER_PROGRAM = "pulumi-resource-kubernetes"
_FINISHED = ".finished"


@dataclass(frozen=True)
class Toolchain:
    bin: Path
    provider_bin: Path
    pulumi: Path

    def program(self, name: str) -> str:
        return str(self.bin / name)

    def search_path(self) -> list[str]:
        """The chosen CLI comes before ours, so that it finds its own language host."""
        folders = (self.provider_bin, self.pulumi.parent, self.bin)
        return list(dict.fromkeys(map(str, folders)))


def cache_dir() -> Path:
    if chosen := os.environ.get("GPUFLEET_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet"


def programs(progress: Progress) -> Path:
    """The folder of Kubernetes, etcd, Helm and Pulumi."""
    if any(find_spec(name) is None for name in ("rattler", "filelock", "cryptography")):
        raise SandboxError("The sandbox's packages are not installed. Install gpufleet again with its `sandbox` extra.")
    return (
        once(
            "tools-1.34",
            "Installing Kubernetes, etcd, Helm and Pulumi from conda-forge (once, about 30 s)",
            lambda prefix: install_conda_packages(CONTROL_PLANE_PACKAGES, prefix),
            progress,
        )
        / "bin"
    )


def ensure(progress: Progress) -> Toolchain:
    """Install whatever is missing. A second run at the same time waits for the first."""
    tools = programs(progress)
    own_pulumi = shutil.which("pulumi")
    pulumi = Path(own_pulumi).resolve() if own_pulumi else tools / "pulumi"
    provider = once(
        f"provider-{provider_build.VERSION}",
        "Setting up Pulumi's Kubernetes provider (once)",
        lambda folder: _install_provider(folder, pulumi, progress),
        progress,
    )
    return Toolchain(bin=tools, provider_bin=provider, pulumi=pulumi)


def once(name: str, announcement: str, install: Callable[[Path], None], progress: Progress) -> Path:
    from filelock import FileLock, Timeout

    folder = cache_dir() / name
    if (folder / _FINISHED).exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.parent / f"{name}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            progress(f"Waiting for another gpufleet that is setting up {name}")
            lock.acquire()
    except OSError as error:
        raise SandboxError(
            f"Cannot write to the tool cache {folder.parent}: {error.strerror}. "
            "Set GPUFLEET_CACHE to a folder that you can write to."
        ) from error
    try:
        if not (folder / _FINISHED).exists():
            progress(announcement)
            # Conda packages record their prefix, so a folder cannot be filled elsewhere and renamed.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / _FINISHED).touch()
    finally:
        lock.release()
    return folder


def install_conda_packages(specs: Sequence[str], prefix: Path) -> None:
    # In a process of its own: the solver's threads can crash the interpreter as it exits.
    done = subprocess.run(
        [sys.executable, "-m", __name__, str(prefix), *specs], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SandboxError(
            f"Could not install {', '.join(specs)} from conda-forge: {done.stderr.strip()[-600:]}\n"
            "Check that this machine reaches conda-forge, then run the command again."
        )


async def _solve_and_install(specs: Sequence[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        list(specs),
        gateway=rattler.Gateway(cache_dir=cache_dir() / "conda-index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache_dir() / "conda-packages", show_progress=False)


def _install_provider(folder: Path, pulumi: Path, progress: Progress) -> None:
    target = folder / PROVIDER_PROGRAM
    if not offline() and _download_provider(target, pulumi):
        return
    go = shutil.which("go")
    if go is None or not provider_build.go_is_recent(go):
        prefix = once(
            "go",
            "Installing Go from conda-forge (once, about 20 s)",
            lambda prefix: install_conda_packages(["go-nocgo>=1.24.7"], prefix),
            progress,
        )
        go = str(prefix / "bin" / "go")
    provider_build.build(go, target, progress)


def _download_provider(target: Path, pulumi: Path) -> bool:
    home = target.parent / "download"
    command = [str(pulumi), "plugin", "install", "resource", "kubernetes", provider_build.VERSION]
    environment = {**os.environ, "PULUMI_HOME": str(home), "PULUMI_SKIP_UPDATE_CHECK": "true"}
    try:
        subprocess.run(command, env=environment, capture_output=True, timeout=300, check=True)
        next(home.glob(f"plugins/*/{PROVIDER_PROGRAM}")).rename(target)
    except (subprocess.SubprocessError, StopIteration):
        return False
    finally:
        shutil.rmtree(home, ignore_errors=True)
    return True


if __name__ == "__main__":
    try:
        asyncio.run(_solve_and_install(sys.argv[2:], Path(sys.argv[1])))
    except Exception as failure:  # noqa: BLE001 - the solver's errors share no base class
        print(failure, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
