"""Moves a project's lake to a bucket of its own on LocalStack."""

import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener
from xml.etree import ElementTree

from project import Project

LOOPBACK = ("127.0.0.1", "localhost", "::1")
VARIABLES = {
    "MEDALIST_ENV": "s3",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
    "NO_PROXY": ",".join(LOOPBACK),
}


@contextmanager
def bucket(project: Project, endpoint: str) -> Iterator[None]:
    if urlsplit(endpoint).hostname not in LOOPBACK:
        sys.exit("MEDALIST_TEST_S3_URL must name this machine")
    name = f"bench-{uuid.uuid4().hex}"
    lake = {area: f"s3://{name}/{area}" for area in ("ingest", "stage")}
    s3 = {"region": "us-east-1", "endpoint": endpoint}
    project.configure("environments", {"s3": {**lake, "s3": s3, "database_suffix": "_S3"}})
    project.variables |= VARIABLES
    url = f"{endpoint.rstrip('/')}/{name}"
    _send("PUT", url)
    try:
        yield
    finally:
        for key in ElementTree.fromstring(_send("GET", url)).findall(".//{*}Key"):
            _send("DELETE", f"{url}/{quote(key.text or '')}")
        _send("DELETE", url)


def _send(method: str, url: str) -> bytes:
    with build_opener(ProxyHandler({})).open(Request(url, method=method), timeout=60) as reply:
        return bytes(reply.read())
