"""DuckDB's side: one COPY statement that writes what `medalist stage` writes.

with_duckdb.py INPUT.csv|INPUT.jsonl FOLDER
"""

import os
import sys

import duckdb

from contacts import COLUMNS, DAY, HEADINGS, KEY


def connect() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "preserve_insertion_order": False,
            "threads": os.cpu_count() or 1,
        }
    )


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def statement(source: str, folder: str) -> str:
    types = "{" + ", ".join(f"{literal(heading)}: 'VARCHAR'" for heading in HEADINGS) + "}"
    if source.endswith(".jsonl"):
        reader = f"read_json({literal(source)}, format = 'newline_delimited', columns = {types})"
    else:
        reader = f"read_csv({literal(source)}, header = true, auto_detect = false, columns = {types})"
    key = " || '|' || ".join(
        rf"""coalesce(replace(replace("{name}", '\', '\\'), '|', '\|'), '\N')""" for name in KEY
    )
    # `||` gives NULL for a NULL value, which concat then leaves out.
    hashed = ", ".join(f"""'{name}=' || strlen("{name}") || ':' || "{name}" """ for name in sorted(COLUMNS))
    names = ", ".join(f'"{name}"' for name in COLUMNS)
    # A file for each thread lets all the cores compress.
    return f"""
        COPY (
            SELECT *, {key} AS RECORD_KEY, sha256(concat({hashed})) AS RECORD_HASH,
                   make_timestamp(epoch_us(now())) AS DATE_TO_WAREHOUSE, {literal(source)} AS SOURCE_FILE,
                   '{DAY}' AS BATCH_ID, (SELECT uuidv7()::VARCHAR) AS PIPELINE_RUN_ID
            FROM {reader} AS source({names})
        ) TO {literal(folder)} (FORMAT csv, COMPRESSION zstd, PER_THREAD_OUTPUT, FILE_EXTENSION 'csv.zst')
    """


if __name__ == "__main__":
    connect().execute(statement(*sys.argv[1:]))
