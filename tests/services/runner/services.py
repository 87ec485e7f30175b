"""The table of services, and the environment that they and the tests share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runner import SetupError, cache, packages, venvs
from runner.processes import Processes


@dataclass(frozen=True)
class Service:
    """A server on loopback. Tests find it in `MEDALIST_TEST_<NAME>_URL`.

    Its texts may use `{prefix}`, where it is installed, `{port}`, `{password}`, which is new for each run,
    and `{state}`, an empty directory. Tests find each of `exports` in `MEDALIST_TEST_<NAME>_<KEY>`.
    """

    name: str
    install: Callable[[Processes], Path]
    command: tuple[str, ...]
    ready_line: str
    url: str = "http://127.0.0.1:{port}"
    environment: dict[str, str] = field(default_factory=dict)
    exports: dict[str, str] = field(default_factory=dict)

    @property
    def variable(self) -> str:
        return f"MEDALIST_TEST_{self.name.upper()}"


def _script(name: str) -> tuple[str, ...]:
    return (
        "bash",
        "-euo",
        "pipefail",
        f"runner/servers/{name}.sh",
        "{prefix}",
        "{port}",
        "{password}",
        "{state}",
    )


SERVICES = (
    Service(
        name="s3",
        install=partial(venvs.ensure, "localstack"),
        command=("{prefix}/bin/python", "localstack_s3.py"),
        ready_line="Ready.",
        environment={
            "SERVICES": "s3,secretsmanager,sns,sqs,ssm",
            "EAGER_SERVICE_LOADING": "1",
            "GATEWAY_LISTEN": "127.0.0.1:{port}",
            "LOCALSTACK_HOST": "localhost:{port}",
            # A queue's URL then has no host name that needs looking up.
            "SQS_ENDPOINT_STRATEGY": "path",
            "SQS_DISABLE_CLOUDWATCH_METRICS": "1",
            "FILESYSTEM_ROOT": "{state}",
            "DISABLE_EVENTS": "1",
            "SKIP_SSL_CERT_DOWNLOAD": "1",
            "DNS_ADDRESS": "0",
            # Inside a container it would otherwise probe Docker's socket and bridge.
            "OVERRIDE_IN_DOCKER": "0",
            "DOCKER_CMD": "false",
            "DOCKER_BRIDGE_IP": "127.0.0.1",
        },
    ),
    Service(
        name="azure",
        install=partial(packages.npm, "azurite"),
        command=(
            "{prefix}/node_modules/.bin/azurite-blob",
            *("--blobHost", "127.0.0.1", "--blobPort", "{port}", "--location", "{state}"),
            *("--disableTelemetry", "--skipApiVersionCheck", "--silent"),
        ),
        ready_line="successfully listens",
        url="http://127.0.0.1:{port}/devstoreaccount1",
    ),
    # After the stores that its stages are in: a service is told only of earlier ones.
    Service(
        name="snowflake",
        install=partial(venvs.ensure, "snowflake"),
        command=("{prefix}/bin/python", "-m", "snowflake_mock", "--port", "{port}"),
        ready_line="Ready.",
    ),
    Service(
        name="postgres",
        install=partial(packages.conda, "postgres", ["postgresql=18.6"]),
        command=_script("postgres"),
        ready_line="ready to accept connections",
        url="postgres://tester:{password}@127.0.0.1:{port}/postgres",
        exports={"BIN": "{prefix}/bin"},
    ),
    Service(
        name="mariadb",
        install=packages.mariadb,
        command=_script("mariadb"),
        ready_line="ready for connections",
        url="mysql://tester:{password}@127.0.0.1:{port}/mysql",
    ),
    Service(
        name="mysql",
        install=partial(packages.conda, "mysql", ["mysql-server=9.6.0"]),
        command=_script("mysql"),
        ready_line="ready for connections",
        url="mysql://tester:{password}@127.0.0.1:{port}/mysql",
    ),
    Service(
        name="mongodb",
        install=partial(packages.conda, "mongodb", ["mongodb=8.0.23", "pymongo=4.18.2", "python=3.12"]),
        command=_script("mongodb"),
        ready_line="The user tester exists.",
        url="mongodb://tester:{password}@127.0.0.1:{port}/?authSource=admin&directConnection=true",
        exports={"BIN": "{prefix}/bin"},
    ),
    Service(
        name="kafka",
        install=partial(packages.maven, "kafka"),
        command=_script("kafka"),
        ready_line="Kafka Server started",
        url="127.0.0.1:{port}",
        exports={"DIR": "{state}", "JARS": "{prefix}", "PASSWORD": "{password}"},
    ),
    Service(
        name="hdfs",
        install=partial(packages.maven, "hadoop"),
        command=_script("hdfs"),
        ready_line="HDFS is ready.",
        exports={"DIR": "{state}"},
    ),
    Service(
        name="spark",
        install=packages.spark,
        command=_script("spark"),
        ready_line="Spark is ready.",
        url="sc://127.0.0.1:{port}",
        # It is HDFS's owner too.
        environment={"HADOOP_USER_NAME": "hadoop"},
        exports={"DIR": "{state}", "PREFIX": "{prefix}"},
    ),
    Service(
        name="databricks",
        install=partial(venvs.ensure, "spark"),
        command=("{prefix}/bin/python", "databricks_stand_in.py", "{port}"),
        ready_line="Ready.",
        exports={"TOKEN": "dapi{password}"},
    ),
    Service(
        name="sftp",
        install=partial(packages.conda, "openssh", ["openssh=10.5p1", "nss_wrapper=1.1.16"]),
        command=_script("sftp"),
        ready_line="Server listening on",
        url="sftp://tester:{password}@127.0.0.1:{port}",
        exports={"DIR": "{state}", "BIN": "{prefix}/bin"},
    ),
)


def chosen_services() -> list[Service]:
    """Those that `MEDALIST_TEST_SERVICES` names, or else all."""
    known = {service.name: service for service in SERVICES}
    names = os.environ.get("MEDALIST_TEST_SERVICES", "").replace(",", " ").split() or list(known)
    if unknown := [name for name in names if name not in known]:
        raise SetupError(f"MEDALIST_TEST_SERVICES names {', '.join(unknown)}; choose from {', '.join(known)}")
    return [service for name, service in known.items() if name in names]


# Dummy credentials, and every switch that stops a client from probing or reporting.
OFFLINE_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "SF_OCSP_RESPONSE_CACHE_SERVER_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
}


def inherited_environment() -> dict[str, str]:
    """The caller's environment, less whatever could lead a test to a real account or a proxy."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "SNOWFLAKE_"))}
    direct = [kept.get("NO_PROXY") or kept.get("no_proxy"), "127.0.0.1", "localhost"]
    kept["NO_PROXY"] = kept["no_proxy"] = ",".join(filter(None, direct))
    # Otherwise Airflow and dbt compile thousands of modules at each start. The checkout gets no bytecode.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    kept["PYTHONPYCACHEPREFIX"] = str(cache.cache_dir() / "bytecode")
    return kept
