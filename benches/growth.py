"""The parts that show how time and memory grow with rows, files, columns, history and clients."""

import os
import shutil
import sys
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import localstack_lake
import peers
import table
from contacts import COLUMNS, DAY, FACTOR, events, write_csv
from measure import Run, median
from project import REPOSITORY, Bench

MEMORY_TARGET = "at most 128 MB"
HISTORIES = (10, 100)
NEW_DAYS = 3
CLIENTS = 30
# The gladly template's roster model reads from the client `core`.
TEMPLATE_FILES = ("config/templates/gladly.yml", "config/clients/core.yml")
TEMPLATE_FOLDERS = ("sql/gladly", "sql/core/silver", "sql/macros")


def memory(bench: Bench) -> None:
    _memory_on(bench, "local", None)
    if endpoint := os.environ.get("MEDALIST_TEST_S3_URL"):
        _memory_on(bench, "LocalStack", endpoint)
    else:
        table.skipped("Memory on S3", "start this through `tests/run --exec`")


def _memory_on(bench: Bench, lake: str, endpoint: str | None) -> None:
    def steps(files: Path, rows: int, repeat: int) -> dict[str, Run]:
        extracts, stages = [], []
        for _ in range(repeat):
            with (
                bench.project(files) as project,
                localstack_lake.bucket(project, endpoint) if endpoint else nullcontext(),
            ):
                extracts.append(project.step("extract"))
                stages.append(project.stage(rows))
        return {"extract": median(extracts), "stage": median(stages)}

    short = steps(bench.inputs.csv(), bench.rows, 1 if endpoint else bench.repeat)
    long = steps(bench.inputs.long(), bench.rows * FACTOR, 1)
    for step, run in long.items():
        work = f"`{step}`, {lake}, {bench.rows * FACTOR:,} rows"
        table.growth(work, run, f"{bench.rows:,} rows", short[step], f"at most {FACTOR}; {MEMORY_TARGET}")


def scale(bench: Bench) -> None:
    def stage(files: Path, rows: int) -> Run:
        with bench.project(files) as project:
            project.step("extract")
            return median([project.stage(rows) for _ in range(bench.repeat)])

    base = stage(bench.inputs.csv(), bench.rows)
    for shape, files, rows in (
        (f"{FACTOR} files", bench.inputs.split(), bench.rows),
        (f"{FACTOR * len(COLUMNS)} columns", bench.inputs.wide(), bench.rows // FACTOR),
    ):
        work = f"`stage` of the same cells in {shape}"
        table.growth(work, stage(files, rows), f"1 file, {len(COLUMNS)} columns", base, "about 1")


def silver(bench: Bench) -> None:
    rows = bench.rows // max(HISTORIES)
    columns = dict.fromkeys(COLUMNS, "VARCHAR") | {"TIMESTAMP": "TIMESTAMP_NTZ", "HANDLE_TIME_SEC": "INTEGER"}
    with bench.project() as project:
        # With the timestamp in the key, the warehouse could pass over earlier days by their range alone.
        project.read_from(
            project.folder / "{batch_id}.csv",
            key=["CONTACT_ID", "EVENT_TYPE"],
            silver={"latest_by": "TIMESTAMP", "columns": columns},
        )
        runs: dict[int, list[Run]] = {history: [] for history in HISTORIES}
        days = max(HISTORIES) + NEW_DAYS
        for loaded in range(days):
            day = DAY + timedelta(loaded)
            write_csv(project.folder / f"{day}.csv", events(rows, day))
            for step in ("extract", "stage", "load"):
                project.step(step, day)
            for history in HISTORIES:
                if loaded + 1 == history:
                    project.run("transform")
                elif history <= loaded < history + NEW_DAYS:
                    runs[history].append(project.run("transform"))
        (database,) = project.folder.glob(".medalist/warehouse/*.duckdb")
        count, _ = peers.digest([database, "SILVER.CONTACTS"], ["CONTACT_ID"], project.folder)
    if count != days * rows:
        sys.exit(f"silver has {count:,} rows, not {days * rows:,}")
    few, many = HISTORIES
    work = f"Declared silver for {rows:,} new rows, {many} days loaded"
    table.growth(work, median(runs[many]), f"{few} days loaded", median(runs[few]), "at most 2")


def validate(bench: Bench) -> None:
    with bench.project() as project:
        for name in TEMPLATE_FILES:
            (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, project.folder / name)
        for name in TEMPLATE_FOLDERS:
            shutil.copytree(REPOSITORY / name, project.folder / name)
        for number in range(CLIENTS):
            variables = {"roster": "wbp_roster", "env_prefix": f"CLIENT_{number}"}
            project.configure(f"clients/client_{number}", {"extends": ["gladly"], "vars": variables})
        run = median([project.run("validate") for _ in range(bench.repeat)])
    table.alone(f"`validate` of {CLIENTS} clients and `core`", run, "at most 0.1 s")
