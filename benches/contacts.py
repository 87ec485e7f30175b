"""The input: a support desk's contact events, about 218 MB of CSV per million rows.

A file depends only on its arguments. One subject in ten needs quoting, and some cells are empty.
"""

import csv
import hashlib
import json
import os
import random
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from itertools import chain, islice
from pathlib import Path

HEADINGS = [
    "Timestamp",
    "Event Type",
    "Contact ID",
    "Conversation ID",
    "Customer ID",
    "Channel",
    "Direction",
    "Inbox ID",
    "Initiator Type",
    "Initiator ID",
    "Message ID",
    "Target Agent ID",
    "Handle Time (sec)",
    "Subject",
]
KEY = ("CONTACT_ID", "TIMESTAMP")
DAY = date(2026, 1, 15)
FACTOR = 10

# A contact's events: the name, whether an agent starts it, and whether it has a message, a target, a time.
LIFE = (
    ("CONTACT/STARTED", False, True, False, False),
    ("CONTACT/QUEUED", False, False, False, False),
    ("CONTACT/OFFERED", False, False, True, False),
    ("CONTACT/ACCEPTED", True, False, True, False),
    ("CONTACT/MESSAGE_SENT", True, True, True, True),
    ("CONTACT/FULFILLED", True, False, True, True),
    ("CONTACT/ENDED", True, False, True, True),
)
CHANNELS = ("CHAT", "EMAIL", "PHONE_CALL", "SMS")
TOPICS = [
    "parcel",
    "invoice",
    "coupon",
    "strap",
    "lost",
    "wrong",
    "hello",
    "crème",
    "grüße",
    "fit",
    "repair",
    "delay",
]
PLAIN_SUBJECTS = [f"{a} {b}" for a in TOPICS for b in TOPICS]
QUOTED_SUBJECTS = [text for a in TOPICS for b in TOPICS for text in (f"{a}, {b}", f'{a} "{b}"', f"{a}\n{b}")]

Row = Sequence[str]


def column_name(heading: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", heading.upper()).strip("_")


COLUMNS = [column_name(heading) for heading in HEADINGS]


def events(count: int, day: date = DAY) -> Iterator[Row]:
    """Spread evenly over the day, with ids that no other day has."""
    chance = random.Random(day.toordinal())
    stamps = _timestamps(count, day)

    def identifier() -> str:
        return urlsafe_b64encode(chance.randbytes(16))[:22].decode()

    agents, inboxes = ([identifier() for _ in range(size)] for size in (300, 25))
    while True:
        contact, conversation, customer = identifier(), identifier(), identifier()
        agent, inbox, channel = chance.choice(agents), chance.choice(inboxes), chance.choice(CHANNELS)
        shared = (contact, conversation, customer, channel, "INBOUND", inbox)
        for event, by_agent, has_message, has_target, has_time in LIFE:
            if (stamp := next(stamps, None)) is None:
                return
            yield (
                stamp,
                event,
                *shared,
                *(("AGENT", agent) if by_agent else ("CUSTOMER", customer)),
                identifier() if has_message else "",
                agent if has_target else "",
                str(chance.randrange(900)) if has_time else "",
                chance.choice(QUOTED_SUBJECTS if chance.random() < 0.1 else PLAIN_SUBJECTS),
            )


def _timestamps(count: int, day: date) -> Iterator[str]:
    last, prefix = -1, ""
    for number in range(count):
        second, milli = divmod(number * 86_400_000 // count, 1000)
        if second != last:
            last, prefix = second, f"{day}T{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        yield f"{prefix}.{milli:03}Z"


def write_csv(path: Path, rows: Iterable[Row], header: Row = HEADINGS) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(chain([header], rows))


class Inputs:
    """Each method returns a folder of files, written on first use."""

    def __init__(self, cache: Path, rows: int) -> None:
        version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
        self.cache = cache / f"contacts-{version}-{rows}"
        self.rows = rows

    def csv(self) -> Path:
        return self._cached("csv", lambda folder: write_csv(folder / "contacts.csv", events(self.rows)))

    def jsonl(self) -> Path:
        def write(folder: Path) -> None:
            encode = json.JSONEncoder(ensure_ascii=False).encode
            with (folder / "contacts.jsonl").open("w", encoding="utf-8") as file:
                for row in events(self.rows):
                    cells = [cell or None for cell in row]
                    file.write(encode(dict(zip(HEADINGS, cells, strict=True))) + "\n")

        return self._cached("jsonl", write)

    def long(self) -> Path:
        """The same rows on ten days, in one file. The key has the timestamp, so no key repeats."""

        def write(folder: Path) -> None:
            with (self.csv() / "contacts.csv").open("rb") as day, (folder / "contacts.csv").open("wb") as out:
                header = day.readline()
                out.write(header)
                for later in range(FACTOR):
                    day.seek(len(header))
                    old, new = f"{DAY}T".encode(), f"{DAY + timedelta(later)}T".encode()
                    while block := day.read(1 << 16) + day.readline():
                        out.write(block.replace(old, new))

        return self._cached("long", write)

    def split(self) -> Path:
        """The same rows in ten files."""

        def write(folder: Path) -> None:
            rows = events(self.rows)
            for number in range(FACTOR):
                write_csv(folder / f"contacts-{number}.csv", islice(rows, self.rows // FACTOR))

        return self._cached("split", write)

    def wide(self) -> Path:
        """The same cells, with ten rows side by side."""

        def write(folder: Path) -> None:
            header = HEADINGS + [f"{name} {copy}" for copy in range(1, FACTOR) for name in HEADINGS]
            groups = zip(*[events(self.rows)] * FACTOR, strict=True)
            write_csv(folder / "contacts.csv", (list(chain(*group)) for group in groups), header)

        return self._cached("wide", write)

    def _cached(self, name: str, write: Callable[[Path], None]) -> Path:
        folder = self.cache / name
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            write(partial)
            partial.rename(folder)
            # Otherwise the first timed run would pay for writing these pages.
            os.sync()
        return folder
