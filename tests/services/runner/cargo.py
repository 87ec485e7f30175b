"""The Rust tests, in tiers. No test runs twice on one build.

Run one tier at a time: each build puts its own binary at the one path that the tests start.
"""

import subprocess
from pathlib import Path

from runner import PROJECT_DIR, SetupError
from runner.processes import Processes
from runner.services import OFFLINE_ENVIRONMENT, inherited_environment

ALL_FEATURES = ["--all-features"]
# The default features, over the dependencies that are built already. `.ci/run` lints it over its own.
DEFAULT_FEATURES = ["--features", "driver-crates"]
# The unit tests are left out of the default build, which spares compiling the library a second time for them.
INTEGRATION = ["--test", "integration"]
# Run on both builds. The tests that only the default build has are found by comparing the two.
ON_BOTH_BUILDS = {
    "sample::the_readme_command_takes_three_clients_to_gold",
    "config::validate_warns_of_what_a_run_would_pass_over_or_lack",
}


def test_without_services(filters: list[str], processes: Processes) -> int:
    return _start([*ALL_FEATURES, "--", *filters], processes).wait()


def test_with_services(filters: list[str], processes: Processes, environment: dict[str, str]) -> int:
    arguments = [*ALL_FEATURES, "--no-fail-fast", "--", "--ignored", *filters]
    return _start(arguments, processes, environment).wait()


def start_default_build(processes: Processes) -> subprocess.Popen[bytes]:
    return _start([*DEFAULT_FEATURES, *INTEGRATION, "--no-run"], processes)


def test_default_build(processes: Processes) -> int:
    """Runs what the lack of the optional drivers changes, and the README's first command."""
    covered, present = _names(ALL_FEATURES), _names(DEFAULT_FEATURES)
    if missing := ON_BOTH_BUILDS - present:
        raise SetupError(f"{Path(__file__).name} names tests that do not exist: {', '.join(sorted(missing))}")
    chosen = sorted((present - covered) | ON_BOTH_BUILDS)
    return _start([*DEFAULT_FEATURES, *INTEGRATION, "--", "--exact", *chosen], processes).wait()


def _names(features: list[str]) -> set[str]:
    command = _command([*features, *INTEGRATION, "--", "--list"])
    listed = subprocess.run(
        command, cwd=PROJECT_DIR, env=_offline(), capture_output=True, text=True, check=False
    )
    if listed.returncode:
        raise SetupError(f"could not list the tests:\n{listed.stderr}")
    return {line.removesuffix(": test") for line in listed.stdout.splitlines() if line.endswith(": test")}


def _start(
    arguments: list[str], processes: Processes, environment: dict[str, str] | None = None
) -> subprocess.Popen[bytes]:
    return processes.start(_command(arguments), environment=environment or _offline(), directory=PROJECT_DIR)


def _command(arguments: list[str]) -> list[str]:
    return ["cargo", "test", "--locked", *arguments]


def _offline() -> dict[str, str]:
    return inherited_environment() | OFFLINE_ENVIRONMENT
