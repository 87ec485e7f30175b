"""The folder of installed programs, which concurrent runs share."""

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path


def cache_dir() -> Path:
    if chosen := os.environ.get("MEDALIST_TEST_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "medalist/test-services"


def ensure(name: str, pins: bytes, install: Callable[[Path], None]) -> Path:
    """The folder for `name` with these `pins`. Calls `install` on it, unless that was done in full."""
    folder = cache_dir() / f"{name}-{hashlib.sha256(pins).hexdigest()[:16]}"
    installed = folder / ".installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Installed programs hold their own path, so a folder is built in place and marked last, not renamed.
    with folder.with_suffix(".lock").open("w") as guard:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not installed.exists():
            print(f"tests/run: installing {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            installed.touch()
    return folder
