"""Prints results as the rows of a Markdown table."""

from measure import Run

HEADER = ("Work", "Seconds", "Peak MB", "Against", "Seconds", "Peak MB", "Ratio", "Target")


def header() -> None:
    _line(*HEADER)
    print("|---" * len(HEADER) + "|", flush=True)


def alone(work: str, run: Run, target: str) -> None:
    _line(work, *_figures(run), "", "", "", "", target)


def faster(work: str, ours: Run, peer: str, theirs: Run, times: float) -> None:
    ratio = f"{theirs.seconds / ours.seconds:.2f} times as fast"
    _line(work, *_figures(ours), peer, *_figures(theirs), ratio, f"at least {times:g}")


def growth(work: str, run: Run, baseline: str, base: Run, target: str) -> None:
    ratio = f"{run.seconds / base.seconds:.2f} times as long"
    _line(work, *_figures(run), baseline, *_figures(base), ratio, target)


def size(work: str, ours: int, peer: str, theirs: int, target: str) -> None:
    ratio = f"{ours / theirs:.2f} times as large"
    _line(f"{work}: {ours / 1e6:.1f} MB", "", "", f"{peer}: {theirs / 1e6:.1f} MB", "", "", ratio, target)


def skipped(work: str, reason: str) -> None:
    _line(work, "", "", "", "", "", f"skipped: {reason}", "")


def _figures(run: Run) -> tuple[str, str]:
    return f"{run.seconds:.3f}", f"{run.peak_mb:.0f}"


def _line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
