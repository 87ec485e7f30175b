"""usage: tests/run [FILTER...]     run the tests; arguments go to the Rust test harness
       tests/run --exec CMD...   run a command with the services up
       tests/run --serve         start the services, print `export` lines, wait to be interrupted
       tests/run --mock [ARG...] run only the mock's own tests; arguments go to pytest
       tests/run --install       install the services, and start none
       tests/run --venv NAME     install tests/services/locks/NAME.txt and print where it is
       tests/run --chromium      find or install Chromium and print its command, a word on each line

The tests that need no service run first, and a failure there ends the run. With no argument, the mock's
own tests and the build with default features are tested too. MEDALIST_TEST_SERVICES=postgres,s3 starts
only those services. docs/develop/testing.md has the rest.
"""

import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from runner import SERVICES_DIR, SetupError, cargo, launch, machine, packages, venvs
from runner.processes import Processes
from runner.services import inherited_environment

RUST_PREREQUISITES = {
    "cargo": "install Rust with rustup (https://rustup.rs)",
    "cc": "install a C compiler: `apt-get install build-essential` or `xcode-select --install`",
    "openssl": "install OpenSSL, which makes the test keys: `apt-get install openssl`",
}


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    # Another command may be a benchmark, whose servers need a real disk.
    in_memory = sys.argv[1:2] not in (["--exec"], ["--serve"])
    try:
        with machine.scratch_folder(in_memory) as scratch, Processes() as processes:
            status = _dispatch(sys.argv[1:], processes, Path(scratch))
    except SetupError as error:
        print(f"tests/run: {error}", file=sys.stderr)
        status = 2
    sys.exit(status if status >= 0 else 128 - status)


def _dispatch(arguments: list[str], processes: Processes, scratch: Path) -> int:
    match arguments:
        case ["--help" | "-h"]:
            print(__doc__, end="")
            return 0
        case ["--install"]:
            launch.install_all(processes)
            return 0
        case ["--venv", name]:
            print(venvs.ensure(name, processes))
            return 0
        case ["--chromium"]:
            print("\n".join(packages.chromium(processes)))
            return 0
        case ["--serve"]:
            return _serve(processes, scratch)
        case ["--exec", program, *rest]:
            _require({program: "check its name and PATH"})
            with _services(processes, scratch) as environment:
                return processes.start([program, *rest], environment=environment, interactive=True).wait()
        case ["--mock", *rest]:
            with _services(processes, scratch) as environment:
                return _test_mock(rest, processes, environment)
        case ["--install" | "--venv" | "--chromium" | "--serve" | "--exec", *_]:
            raise SetupError(f"wrong arguments\n{__doc__}")
        case _:
            return _test(arguments, processes, scratch)


def _require(programs: dict[str, str]) -> None:
    missing = [f"missing {name}: {remedy}" for name, remedy in programs.items() if not shutil.which(name)]
    if missing:
        raise SetupError("\ntests/run: ".join(missing))


@contextmanager
def _services(processes: Processes, scratch: Path) -> Iterator[dict[str, str]]:
    """Yields the environment for a test, then reports a service that died under it."""
    running, exports = launch.start_all(processes, scratch)
    yield inherited_environment() | exports
    for service in running:
        service.check_alive()


def _serve(processes: Processes, scratch: Path) -> NoReturn:
    running, exports = launch.start_all(processes, scratch)
    print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in exports.items()), flush=True)
    print(f"tests/run: serving, with logs in {scratch}; Ctrl-C stops", file=sys.stderr)
    while True:
        time.sleep(1)
        for service in running:
            service.check_alive()


def _test(filters: list[str], processes: Processes, scratch: Path) -> int:
    _require(RUST_PREREQUISITES)
    (scratch / "tmp").mkdir()
    os.environ["TMPDIR"] = str(scratch / "tmp")
    os.environ.setdefault("RUST_TEST_THREADS", str(machine.test_threads()))
    # Downloads go on while cargo has the cores. One that fails is tried again when it is needed.
    processes.start([str(SERVICES_DIR.parent / "run"), "--install"])
    if status := cargo.test_without_services(filters, processes):
        return status
    # The services start, and the mock's tests run, while this compiles.
    build = None if filters else cargo.start_default_build(processes)
    with _services(processes, scratch) as environment:
        mock = default = 0
        if build is not None:
            mock = _test_mock([], processes, environment)
            default = build.wait() or cargo.test_default_build(processes)
        return cargo.test_with_services(filters, processes, environment) or default or mock


def _test_mock(arguments: list[str], processes: Processes, environment: dict[str, str]) -> int:
    command = [str(venvs.ensure("snowflake", processes) / "bin/python"), "-m", "pytest", *arguments]
    return processes.start(command, environment=environment, directory=SERVICES_DIR).wait()
