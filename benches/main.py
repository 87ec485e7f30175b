"""Measures medalist beside DuckDB, dlt and Sling, and prints a Markdown table.

Seconds are the median of whole processes, and Peak MB is the highest resident memory of any one of them.
The runs on S3, and those of ten times the rows, happen once. S3 needs `tests/run --exec benches/run`.
Outputs that disagree fail the command; a missed target does not.
"""

import argparse
from pathlib import Path

import growth
import speed
import table
from project import REPOSITORY, Bench

PARTS = {
    part.__name__: part
    for part in (
        speed.csv,
        speed.jsonl,
        speed.load,
        growth.memory,
        growth.scale,
        growth.silver,
        growth.validate,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    option = parser.add_argument
    option("--binary", type=Path, default=REPOSITORY / "target/release/medalist", metavar="PATH")
    option("--rows", type=int, default=1_000_000, metavar="N", help="a day of `silver` has a hundredth")
    option("--repeat", type=int, default=3, metavar="N", help="runs of medalist and DuckDB (3)")
    option("--peer-repeat", type=int, default=1, metavar="N", help="runs of dlt and Sling (1)")
    option("--data", type=Path, default=REPOSITORY / "target/bench", metavar="DIR", help="keeps the inputs")
    option("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}: choose from {', '.join(PARTS)}")
    if not given.binary.is_file():
        parser.error(f"there is no {given.binary}: run `cargo build --release`")
    if given.rows < 100 or given.rows % 100:
        parser.error("--rows must be a positive multiple of 100")
    if min(given.repeat, given.peer_repeat) < 1:
        parser.error("--repeat and --peer-repeat are at least 1")

    given.data.mkdir(parents=True, exist_ok=True)
    bench = Bench(given.binary.resolve(), given.rows, given.repeat, given.peer_repeat, given.data.resolve())
    table.header()
    for name in given.parts or PARTS:
        PARTS[name](bench)


if __name__ == "__main__":
    main()
