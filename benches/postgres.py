"""Extracts five million PostgreSQL rows, and fails if that takes more than 128 MB.

tests/run --exec python3 benches/postgres.py [--binary PATH] [--rows N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from measure import Run, timed

LIMIT_MB = 128
ORDERS = """
CREATE UNLOGGED TABLE orders AS
SELECT id,
       'customer ' || id % 50000 AS customer,
       (id % 100000 / 100.0)::numeric(12, 2) AS amount,
       id % 7 = 0 AS is_refunded,
       CASE WHEN id % 3 = 0 THEN md5(id::text) END AS note,
       timestamptz '2025-01-01 00:00:00Z' + id * interval '1.000001 second' AS updated_at
FROM generate_series(1, {rows}) AS id
"""
SOURCE = {"type": "database", "url": "${SHOP_URL}", "table": "orders", "watermark": "updated_at"}


def psql(url: str, sql: str) -> None:
    program = Path(os.environ["MEDALIST_TEST_POSTGRES_BIN"]) / "psql"
    subprocess.run([program, "--no-psqlrc", "--quiet", "--command", sql, url], check=True)


def extract(binary: Path, url: str, project: Path) -> Run:
    client = project / "config/clients/shop.yml"
    client.parent.mkdir(parents=True)
    client.write_text(json.dumps({"pipelines": {"orders": {"source": SOURCE, "table": "SRC_ORDERS"}}}))
    return timed([binary, "extract", "--batch-id", "2026-01-15"], project, {"SHOP_URL": url})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "target/release/medalist")
    parser.add_argument("--rows", type=int, default=5_000_000)
    arguments = parser.parse_args()
    if not arguments.binary.is_file():
        parser.error(f"there is no {arguments.binary}: run `cargo build --release`")
    if not (server := os.environ.get("MEDALIST_TEST_POSTGRES_URL")):
        parser.error("PostgreSQL is not running: start this through `tests/run --exec`")

    name = f"bench_{uuid.uuid4().hex}"
    url = urlsplit(server)._replace(path=name).geturl()
    psql(server, f"CREATE DATABASE {name}")
    try:
        psql(url, ORDERS.format(rows=arguments.rows))
        with tempfile.TemporaryDirectory() as project:
            run = extract(arguments.binary.resolve(), url, Path(project))
            (manifest,) = Path(project).glob(".medalist/ingest/shop/orders/*/manifest.json")
            files = json.loads(manifest.read_text())["files"]
    finally:
        psql(server, f"DROP DATABASE {name} WITH (FORCE)")

    seconds, peak = run.seconds, run.peak_mb
    rows, size = sum(file["reading"]["rows"] for file in files), sum(file["size"] for file in files)
    print(f"{rows:,} rows, {size / (1 << 20):,.0f} MB of JSON Lines, {seconds:.1f} s, peak RSS {peak:.0f} MB")
    if rows != arguments.rows:
        sys.exit(f"the table has {arguments.rows:,} rows")
    if peak > LIMIT_MB:
        sys.exit(f"that is more than {LIMIT_MB} MB")


if __name__ == "__main__":
    main()
