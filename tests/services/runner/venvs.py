"""One cached virtual environment per lock file."""

import os
import sys
from pathlib import Path

from runner import SERVICES_DIR, SetupError, cache
from runner.processes import Processes


def ensure(name: str, processes: Processes) -> Path:
    """Returns the environment of `locks/<name>.txt`, installing it unless that was done in full."""
    lock = SERVICES_DIR / "locks" / f"{name}.txt"
    if not lock.is_file():
        raise SetupError(f"there is no lock file {lock}")
    interpreter = f"{sys.base_prefix} {sys.version}".encode()

    def install(venv: Path) -> None:
        for command in _install_commands(name, lock, venv, processes):
            if processes.start(command, environment=_index_environment(), output=sys.stderr).wait():
                raise SetupError(f"could not install {lock}; check that pip can reach its index")

    return cache.ensure(name, lock.read_bytes() + interpreter, install)


def _install_commands(name: str, lock: Path, venv: Path, processes: Processes) -> list[list[str]]:
    # --no-deps: a lock lists everything, so nothing unpinned can come in.
    pinned = ["--quiet", "--no-deps", "--requirement", str(lock)]
    python = str(venv / "bin/python")
    if name == "uv":
        return [[sys.executable, "-m", "venv", str(venv)], [python, "-m", "pip", "install", *pinned]]
    uv = str(ensure("uv", processes) / "bin/uv")
    return [
        [sys.executable, "-m", "venv", "--without-pip", str(venv)],
        [uv, "--no-cache", "pip", "install", "--python", python, *pinned],
    ]


def _index_environment() -> dict[str, str]:
    """uv does not read pip's variables, so a mirror that is set for pip is passed on."""
    names = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_CERT": "SSL_CERT_FILE"}
    return {uv: os.environ[pip] for pip, uv in names.items() if pip in os.environ} | dict(os.environ)
