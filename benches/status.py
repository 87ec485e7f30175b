"""Loads 30 days of 5 pipelines for each of 30 clients, and fails if `status` then takes more than 5 seconds.

python3 benches/status.py [--binary PATH] [--clients N] [--pipelines N] [--days N]
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from measure import timed

LIMIT_SECONDS = 5
ROWS = 100
TRIES = 3
SILVER = {"columns": {"id": "INTEGER", "amount": "NUMBER(10,2)"}}


def write_project(project: Path, clients: int, pipelines: int, days: list[str]) -> None:
    source = {"type": "file", "path": "data/{batch_id}.csv"}
    feeds = {
        f"feed_{n}": {"source": source, "table": f"SRC_{n}", "key": "id", "silver": SILVER}
        for n in range(pipelines)
    }
    files = {}
    for client in range(clients):
        files[f"config/clients/client_{client}.yml"] = json.dumps({"pipelines": feeds})
        files[f"sql/client_{client}/gold/agg_total.sql"] = "select sum(amount) as n from {{ ref('feed_0') }}"
    for number, day in enumerate(days):
        # One row of each batch is quarantined.
        rows = (f"{number * ROWS + row},{row or 'none'}\n" for row in range(ROWS))
        files[f"data/{day}.csv"] = "id,amount\n" + "".join(rows)
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def medalist(binary: Path, project: Path, *arguments: str) -> tuple[float, str]:
    """The seconds that it took, and its stdout."""
    run = timed([binary, *arguments], project)
    return run.seconds, run.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=Path(__file__).parents[1] / "target/release/medalist")
    for name, default in (("--clients", 30), ("--pipelines", 5), ("--days", 30)):
        parser.add_argument(name, type=int, default=default)
    size = parser.parse_args()
    binary = size.binary.resolve()
    if not binary.is_file():
        parser.error(f"there is no {binary}: run `cargo build --release`")
    if min(size.clients, size.pipelines, size.days) < 1:
        parser.error("each size is at least 1")

    today = datetime.now(UTC).date()
    days = [str(today - timedelta(days=back)) for back in range(size.days, 0, -1)]
    loads = size.clients * size.pipelines * size.days
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        write_project(project, size.clients, size.pipelines, days)
        medalist(binary, project, "backfill", "--client", "client_0", "--from", days[0], "--to", days[-1])
        # The clients are alike, so copies of the warehouse and of ingest save a long backfill.
        first = project / ".medalist/warehouse/CLIENT_0_DB.duckdb"
        ingest = project / ".medalist/ingest"
        for client in range(1, size.clients):
            shutil.copy(first, first.with_name(f"CLIENT_{client}_DB.duckdb"))
            shutil.copytree(ingest / "client_0", ingest / f"client_{client}")
        tries = [medalist(binary, project, "status", "--json") for _ in range(TRIES)]

    seconds = statistics.median(seconds for seconds, _ in tries)
    print(f"status: {seconds:.2f} s, the median of {TRIES}")
    counted = [client["rows"] for client in json.loads(tries[-1][1])["clients"]]
    totals = [sum(rows[layer] for rows in counted) for layer in ("bronze", "silver", "quarantine", "gold")]
    if totals != [loads * ROWS, loads * (ROWS - 1), loads, size.clients]:
        sys.exit(f"it counted {totals} rows in the layers, which is not what was loaded")
    if seconds > LIMIT_SECONDS:
        sys.exit(f"that is more than {LIMIT_SECONDS} s")


if __name__ == "__main__":
    main()
