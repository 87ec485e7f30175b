"""The parts that time medalist against a peer on the same file, and check that both wrote the same."""

import sys
from pathlib import Path

import peers
import table
from measure import Run, median, total
from peers import Output, Peer
from project import Bench, Project


def csv(bench: Bench) -> None:
    work, files = "`stage` of CSV", bench.inputs.csv()
    with bench.project(files) as project:
        ours = _against_duckdb(bench, project, work, files / "contacts.csv", 3)
        for peer, times in ((peers.DLT_FILES, 10), (peers.SLING, 15)):
            if peer is peers.SLING and (obstacle := peers.sling_obstacle()):
                table.skipped(f"{work} against Sling", obstacle)
                continue
            theirs = _checked_runs(bench, peer, files / "contacts.csv", project.parts())
            table.faster(work, ours, peer.name, theirs, times)


def jsonl(bench: Bench) -> None:
    files = bench.inputs.jsonl()
    with bench.project(files) as project:
        _against_duckdb(bench, project, "`stage` of JSON Lines", files / "contacts.jsonl", 2)


def load(bench: Bench) -> None:
    files = bench.inputs.csv()
    with bench.project(files) as project:
        # The first use of the embedded warehouse may fetch its library.
        project.run("query", "select 1")
    runs = []
    for number in range(1, bench.repeat + 1):
        with bench.project(files) as project:
            runs.append(total([project.step(name) for name in ("extract", "stage", "load")]))
            if number == bench.repeat:
                (database,) = project.folder.glob(".medalist/warehouse/*.duckdb")
                bronze: Output = [database, "BRONZE.DESK_CONTACTS"]
                theirs = _checked_runs(bench, peers.DLT_DUCKDB, files / "contacts.csv", bronze)
    table.faster("`extract` + `stage` + `load`", median(runs), peers.DLT_DUCKDB.name, theirs, 1.5)


def _against_duckdb(bench: Bench, project: Project, work: str, source: Path, times: float) -> Run:
    peer = peers.DUCKDB
    project.step("extract")
    ours, theirs = [], []
    # In turn, so that a slow spell of the machine falls on both.
    for number in range(1, bench.repeat + 1):
        ours.append(project.stage(bench.rows))
        with bench.scratch() as folder:
            theirs.append(peer.run(source, folder))
            if number == bench.repeat:
                _require_agreement(bench, peer, folder, project.parts())
                their_size = _size(peer.output(folder))
    table.faster(work, median(ours), peer.name, median(theirs), times)
    table.size("Its parts", _size(project.parts()), peer.name, their_size, "at most 1.1")
    return median(ours)


def _checked_runs(bench: Bench, peer: Peer, source: Path, ours: Output) -> Run:
    runs = []
    for number in range(1, bench.peer_repeat + 1):
        with bench.scratch() as folder:
            runs.append(peer.run(source, folder))
            if number == bench.peer_repeat:
                _require_agreement(bench, peer, folder, ours)
    return median(runs)


def _require_agreement(bench: Bench, peer: Peer, folder: Path, output: Output) -> None:
    ours, theirs = (peers.digest(side, peer.columns, folder) for side in (output, peer.output(folder)))
    if ours != theirs or ours[0] != bench.rows:
        sys.exit(f"rows and digest disagree for {bench.rows:,} rows: medalist {ours}, {peer.name} {theirs}")


def _size(files: Output) -> int:
    return sum(Path(file).stat().st_size for file in files)
