"""Brings the services up and waits until each is ready."""

import contextlib
import os
import secrets
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from runner import SERVICES_DIR, SetupError
from runner.processes import Processes
from runner.services import OFFLINE_ENVIRONMENT, Service, chosen_services, inherited_environment

# Generous, since a first start compiles LocalStack's bytecode while cargo has every core.
START_SECONDS = 300


@dataclass(frozen=True)
class Running:
    service: Service
    process: subprocess.Popen[bytes]
    log: Path

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise self._failure(f"exited with status {self.process.returncode}")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.service.ready_line not in self.log.read_text(errors="replace"):
            self.check_alive()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {START_SECONDS} s")
            time.sleep(0.1)

    def _failure(self, what: str) -> SetupError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-30:])
        return SetupError(f"the {self.service.name} service {what}. Its log ends:\n{tail}")


def install_all(processes: Processes) -> dict[str, Path]:
    """Returns where each service is installed."""
    return {service.name: service.install(processes) for service in chosen_services()}


def start_all(processes: Processes, scratch: Path) -> tuple[list[Running], dict[str, str]]:
    """Returns the services, ready, and the variables that a test needs to use them."""
    services = chosen_services()
    installed = install_all(processes)
    ports = _choose_ports(services)
    shared = OFFLINE_ENVIRONMENT | {"MEDALIST_TEST_TLS_DIR": str(_make_certificates(scratch / "tls"))}
    exports: dict[str, str] = {}
    running = []
    for service in services:
        state = scratch / service.name
        state.mkdir()
        values = {
            "prefix": installed[service.name],
            "port": ports[service.name],
            "password": secrets.token_hex(12),
            "state": state,
        }
        for key, value in ({"URL": service.url} | service.exports).items():
            exports[f"{service.variable}_{key}"] = value.format(**values)
        own = {name: value.format(**values) for name, value in service.environment.items()}
        log = scratch / f"{service.name}.log"
        with log.open("w") as output:
            process = processes.start(
                [part.format(**values) for part in service.command],
                environment=inherited_environment() | shared | exports | own | {"PYTHONUNBUFFERED": "1"},
                directory=SERVICES_DIR,
                output=output,
            )
        running.append(Running(service, process, log))
    for each in running:
        each.wait_until_ready()
    return running, exports | shared


def _make_certificates(folder: Path) -> Path:
    folder.mkdir()
    script = SERVICES_DIR / "runner/servers/certificates.sh"
    made = subprocess.run(["bash", "-eu", script], cwd=folder, capture_output=True, text=True, check=False)
    if made.returncode:
        raise SetupError(f"could not make the test certificates with openssl:\n{made.stderr}")
    return folder


def _choose_ports(services: list[Service]) -> dict[str, int]:
    ports = {}
    # Every probe stays open until all are chosen, so that no port is given out twice.
    with contextlib.ExitStack() as probes:
        for service in services:
            variable = f"{service.variable}_PORT"
            try:
                probe = socket.create_server(("127.0.0.1", int(os.environ.get(variable, "0"))))
            except (OSError, OverflowError, ValueError) as error:
                raise SetupError(f"{variable} does not name a free port: {error}") from error
            ports[service.name] = probes.enter_context(probe).getsockname()[1]
    return ports
