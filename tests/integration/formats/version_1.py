"""Has the release that stores format version 1 write a project, and packs it beside this file.

version-1.tar.zst is the project's folder: config, SQL, source files, lake and warehouse.
version-1.json has each table's rows as that release shows them, without the metadata columns.
Packing needs the `zstd` program.
"""

import argparse
import io
import json
import os
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
DAY1, DAY2, DAY3 = "2026-01-15", "2026-01-16", "2026-01-17"
METADATA = {"RECORD_KEY", "RECORD_HASH", "DATE_TO_WAREHOUSE", "SOURCE_FILE", "BATCH_ID", "PIPELINE_RUN_ID"}
NULL = "∅"  # as the Rust harness writes it

CLIENT = """\
pipelines:
  dated:
    source: { type: file, path: "data/dated/{batch_id}.csv" }
    table: SRC_DATED
    key: [id]
    strategy: batch_replace
    retention: { bronze: 1d }
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  appended:
    source: { type: file, path: "data/appended/{batch_id}.csv" }
    table: SRC_APPENDED
    key: [id]
    strategy: append
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  sheet:
    source: { type: file, path: data/sheet.csv }
    table: SRC_SHEET
    key: [id]
    strategy: truncate_insert
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  marked:
    source: { type: database, url: "sqlite:data/shop.db", table: marked, watermark: v }
    table: SRC_MARKED
    key: [id]
    silver: { latest_by: v, columns: { id: INTEGER, v: TIMESTAMP_NTZ, x: VARCHAR } }
  counted:
    source: { type: database, url: "sqlite:data/shop.db", table: counted, watermark: id }
    table: SRC_COUNTED
    key: [id]
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  drop:
    source: { type: file, path: "data/drop/*.csv", new_files_only: true, settle: 0s }
    table: SRC_DROP
    key: [id]
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  sampled:
    source: { type: file, path: "data/sampled/{batch_id}.csv" }
    sample: config/samples/sampled.csv
    table: SRC_SAMPLED
    key: [id]
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  replayed:
    source: { type: file, path: "data/replayed/{batch_id}.csv" }
    table: SRC_REPLAYED
    key: [id]
  expired:
    source: { type: file, path: "data/expired/{batch_id}.csv" }
    table: SRC_EXPIRED
    key: [id]
    retention: { ingest: 1d, stage: 1d }
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
  waiting:
    source: { type: database, url: "sqlite:data/shop.db", table: waiting, watermark: id }
    table: SRC_WAITING
    key: [id]
    silver: { latest_by: v, columns: { id: INTEGER, v: INTEGER, x: VARCHAR } }
"""

MODEL = """\
{{ config(materialized='incremental', unique_key='id') }}
select id, v, x from {{ ref('dated') }}
{% if is_incremental() %}
where v > (select max(v) from {{ this }})
{% endif %}
"""


@dataclass(frozen=True)
class Project:
    binary: Path
    folder: Path

    def medalist(self, *arguments: str) -> str:
        variables = {
            name: value
            for name, value in os.environ.items()
            if name == "MEDALIST_DUCKDB_LIB" or not name.startswith(("MEDALIST_", "OPENLINEAGE_"))
        }
        variables["AWS_EC2_METADATA_DISABLED"] = "true"
        command = [str(self.binary), *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True)

    def run(self, pipeline: str, batch: str, *flags: str, step: str = "run") -> None:
        self.medalist(step, "--pipeline", pipeline, "--batch-id", batch, *flags)

    def write(self, name: str, text: str) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def csv(self, name: str, *rows: str) -> None:
        self.write(name, "".join(f"{line}\n" for line in ("id,v,x", *rows)))

    def deliver(self, pipeline: str, batch: str, *rows: str) -> None:
        """Writes a dated pipeline's file, and runs that batch."""
        self.csv(f"data/{pipeline}/{batch}.csv", *rows)
        self.run(pipeline, batch)

    def upsert(self, table: str, *rows: str, v_type: str = "INTEGER") -> None:
        with closing(sqlite3.connect(self.folder / "data/shop.db")) as database, database:
            columns = f"id INTEGER PRIMARY KEY, v {v_type}, x TEXT"
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
            database.executemany(f"REPLACE INTO {table} VALUES (?, ?, ?)", [row.split(",") for row in rows])

    def query(self, sql: str) -> list[dict[str, str | None]]:
        rows: list[dict[str, str | None]] = json.loads(self.medalist("query", "--format", "json", sql))
        return rows


def dated(project: Project) -> None:
    project.deliver("dated", DAY1, "1,1,a", "2,1,b")
    project.deliver("dated", DAY2, "2,2,wrong", "3,2,withdrawn")
    project.deliver("dated", DAY3, "4,3,d", "5,3,e")
    project.deliver("dated", DAY2, "2,2,corrected", "4,2,older")
    project.medalist("prune", "--pipeline", "dated", "--yes")


def appended(project: Project) -> None:
    project.deliver("appended", DAY1, "1,1,a", "2,1,b")
    project.deliver("appended", DAY1, "2,2,b2", "3,2,c")
    project.run("appended", DAY1)
    project.deliver("appended", DAY2, "3,3,c2", "4,3,d")


def sheet(project: Project) -> None:
    for batch, *rows in (
        (DAY1, "1,1,a", "2,1,b"),
        (DAY2, "2,2,b2", "3,2,withdrawn"),
        (DAY2, "2,3,b3", "4,3,d"),
    ):
        project.csv("data/sheet.csv", *rows)
        project.run("sheet", batch)


def marked(project: Project) -> None:
    project.upsert("marked", f"1,{DAY1} 09:00:00,a", f"2,{DAY1} 10:00:00,b", v_type="TEXT")
    project.run("marked", DAY1)
    project.upsert("marked", f"1,{DAY2} 09:00:00,a2", f"3,{DAY2} 10:00:00,c")
    project.run("marked", DAY2)
    project.upsert("marked", f"4,{DAY2} 11:00:00,d")
    project.run("marked", DAY2)


def counted(project: Project) -> None:
    project.upsert("counted", "1,1,a", "2,1,b", "3,1,c")
    project.run("counted", DAY1)
    project.medalist("state", "--client", "acme", "--pipeline", "counted", "--reset", "--to", "2")


def drop(project: Project) -> None:
    project.csv("data/drop/a.csv", "1,1,a")
    project.csv("data/drop/b.csv", "2,1,b")
    project.run("drop", DAY1)
    project.csv("data/drop/b.csv", "2,2,b2", "3,2,c")
    project.csv("data/drop/c.csv", "4,2,d")
    project.run("drop", DAY2)


def sampled(project: Project) -> None:
    project.run("sampled", DAY1, "--sample")


def replayed(project: Project) -> None:
    project.deliver("replayed", DAY1, "1,1,a", "2,1,b")
    project.deliver("replayed", DAY2, "2,2,b2", "3,2,c")
    project.medalist("replay", "--pipeline", "replayed")
    project.deliver("replayed", DAY3, "4,3,d")


def expired(project: Project) -> None:
    project.deliver("expired", DAY1, "1,1,a", "2,1,b")
    project.deliver("expired", DAY2, "2,2,b2", "3,2,c")
    project.medalist("prune", "--pipeline", "expired", "--yes")


def waiting(project: Project) -> None:
    project.upsert("waiting", "1,1,a", "2,1,b")
    project.run("waiting", DAY1)
    project.upsert("waiting", "3,2,c", "4,2,d")
    project.run("waiting", DAY2, step="extract")
    project.run("waiting", DAY2, step="stage")


def shown(row: dict[str, str | None]) -> str:
    return "|".join(NULL if value is None else value for name, value in row.items() if name not in METADATA)


def tables(project: Project) -> dict[str, list[str]]:
    listed = project.query(
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.TABLES "
        "WHERE TABLE_SCHEMA IN ('BRONZE', 'SILVER', 'GOLD') ORDER BY 1, 2"
    )
    names = [f"{table['TABLE_SCHEMA']}.{table['TABLE_NAME']}" for table in listed]
    return {name: sorted(map(shown, project.query(f"SELECT * FROM {name}"))) for name in names}


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def packed(folder: Path) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=anonymous)
    return subprocess.check_output(["zstd", "-19", "--stdout"], input=archive.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="medalist 0.1.0")
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as folder:
        project = Project(binary, Path(folder))
        project.write("config/clients/acme.yml", CLIENT)
        project.csv("config/samples/sampled.csv", "1,1,sample", "2,1,sample")
        project.write("sql/acme/gold/fct_dated.sql", MODEL)
        for fill in (dated, appended, sheet, marked, counted, drop, sampled, replayed, expired, waiting):
            fill(project)
        (HERE / "version-1.tar.zst").write_bytes(packed(project.folder))
        (HERE / "version-1.json").write_text(json.dumps(tables(project), indent=2, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
