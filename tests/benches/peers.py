"""Measures one SQL peer on fleet.csv: peers.py duckdb|sqlite|postgres://URL. tests/benches/compare.sh runs it.

A peer keeps one bare row for each GPU, with no history, and has an index for each question that can use one. It prints
its name, and then one figure on each line, under the name that our benchmark gives the same work.
"""

import csv
import io
import itertools
import random
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import psycopg

Row = list[str]

OWN_COLUMNS = (
    "node text, idx integer, uuid text, pci text, model text, cc double precision, mem_mib integer, sms integer, "
    "serial text, vbios text, power_limit integer, state text, driver text, rack text"
)
VBIOS, SERIAL = 9, 8
# Stand-ins for the other properties, which make 60 in all. We keep 147 attributes beside ours.
FILLERS = 46
COLUMNS = OWN_COLUMNS + "".join(f", attribute_{number} integer" for number in range(FILLERS))
LOOKUP_INDEXES = ["node, idx", "serial"]
COVERING_INDEXES = ["cc, mem_mib", "state, model, driver, mem_mib"]
SHOWN = "select node, idx, uuid, model, driver, cc, mem_mib, rack, pci, sms from gpu"
MATCH = "cc >= 8.0 and mem_mib >= 40960"
NODES_IN_A_COMMIT = 500


def as_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


class Peer:
    name: str
    is_durable = True
    is_in_process = True

    def create(self, indexes: Sequence[str]) -> None:
        self.ask(f"create table gpu ({COLUMNS})")
        for number, columns in enumerate(indexes):
            self.ask(f"create index by_{number} on gpu ({columns})")

    def ask(self, sql: str, *values: str) -> Sequence[Any]:
        raise NotImplementedError

    def replace(self, rows: Sequence[Row]) -> Callable[[], None]:
        """Encodes the rows of some nodes, and returns what commits them."""
        raise NotImplementedError

    def export(self) -> int:
        raise NotImplementedError

    def tidy(self) -> None:
        self.ask("analyze")


class DuckDb(Peer):
    is_durable = False

    def __init__(self) -> None:
        self.name = f"DuckDB {duckdb.__version__}, in process and in memory"
        self.db = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.db.execute("set enable_progress_bar = false")
        self.create(["node", "serial"])

    def ask(self, sql: str, *values: str) -> Sequence[Any]:
        return self.db.execute(sql, values).fetchall()

    def replace(self, rows: Sequence[Row]) -> Callable[[], None]:
        Path("batch.csv").write_text(as_csv(rows))
        self.ask("create or replace table batch as select * from gpu limit 0")
        self.ask("copy batch from 'batch.csv' (header false)")

        def commit() -> None:
            self.ask("delete from gpu where node in (select node from batch)")
            self.ask("insert into gpu select * from batch")

        return commit

    def export(self) -> int:
        return int(self.ask(f"copy ({SHOWN}) to 'export.csv'")[0][0])


class Sqlite(Peer):
    def __init__(self) -> None:
        self.name = f"SQLite {sqlite3.sqlite_version}, in process"
        self.db = sqlite3.connect("peer.db")
        self.db.executescript("pragma journal_mode = wal; pragma synchronous = full; pragma cache_size = -524288")
        self.create(LOOKUP_INDEXES + COVERING_INDEXES)

    def ask(self, sql: str, *values: str) -> Sequence[Any]:
        return self.db.execute(sql, values).fetchall()

    def replace(self, rows: Sequence[Row]) -> Callable[[], None]:
        nodes, insert = {(row[0],) for row in rows}, f"insert into gpu values ({','.join('?' * len(rows[0]))})"

        def commit() -> None:
            with self.db:
                self.db.executemany("delete from gpu where node = ?", nodes)
                self.db.executemany(insert, rows)

        return commit

    def export(self) -> int:
        return sum(1 for _ in self.db.execute(SHOWN))


class Postgres(Peer):
    is_in_process = False

    def __init__(self, url: str) -> None:
        self.db = psycopg.connect(url, autocommit=True, options="-c jit=off -c random_page_cost=1.1 -c work_mem=64MB")
        self.name = f"PostgreSQL {self.ask('show server_version')[0][0].split()[0]}"
        self.create(LOOKUP_INDEXES + COVERING_INDEXES)

    def ask(self, sql: str, *values: str) -> Sequence[Any]:
        cursor = self.db.execute(sql.replace("?", "%s").encode(), values, prepare=sql.startswith("select"))
        return cursor.fetchall() if cursor.description else []

    def replace(self, rows: Sequence[Row]) -> Callable[[], None]:
        nodes, text = list({row[0] for row in rows}), as_csv(rows).encode()

        def commit() -> None:
            with self.db.transaction(), self.db.cursor() as cursor:
                cursor.execute("delete from gpu where node = any(%s)", [nodes], prepare=False)
                with cursor.copy("copy gpu from stdin csv") as copy:
                    copy.write(text)

        return commit

    def export(self) -> int:
        with self.db.cursor() as cursor, cursor.copy(f"copy ({SHOWN}) to stdout csv".encode()) as copy:
            return sum(1 for _ in copy)

    def tidy(self) -> None:
        self.ask("vacuum analyze gpu")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def ingest(peer: Peer, nodes: Sequence[list[Row]]) -> float:
    """Reports a second."""
    starts = range(0, len(nodes), NODES_IN_A_COMMIT)
    batches = ([row for node in nodes[start : start + NODES_IN_A_COMMIT] for row in node] for start in starts)
    return len(nodes) / sum(seconds(peer.replace(batch)) for batch in batches)


def questions(peer: Peer, rows: Sequence[Row]) -> dict[str, Callable[[], object]]:
    """Each is checked once."""
    matching = sum(float(row[5]) >= 8.0 and int(row[6]) >= 40960 for row in rows)
    group = "select model, driver, count(*), sum(mem_mib) from gpu where state = 'ok' group by 1, 2"
    checked: dict[str, tuple[Callable[[], object], object]] = {
        "count by capability and memory": (lambda: peer.ask(f"select count(*) from gpu where {MATCH}")[0][0], matching),
        "group by model and driver": (
            lambda: len(peer.ask(group)),
            len({(row[4], row[12]) for row in rows if row[11] == "ok"}),
        ),
        "first 100 matches": (
            lambda: len(peer.ask(f"{SHOWN} where {MATCH} order by node, idx limit 100")),
            min(100, matching),
        ),
        "one node": (lambda: len(peer.ask(f"{SHOWN} where node = ?", random.choice(rows)[0])), 8),
        "one serial number": (lambda: len(peer.ask(f"{SHOWN} where serial = ?", random.choice(rows)[SERIAL])), 1),
        "export all, 10 columns, CSV": (peer.export, len(rows)),
    }
    for name, (ask, expected) in checked.items():
        if ask() != expected:
            sys.exit(f"{peer.name} gave a wrong answer to: {name}")
    return {name: ask for name, (ask, _) in checked.items()}


def main(which: str) -> None:
    random.seed(1)
    with Path("fleet.csv").open(newline="") as file:
        fillers = [str(1 << number % 17) for number in range(FILLERS)]
        rows = [row + fillers for row in itertools.islice(csv.reader(file), 1, None)]
    nodes = [list(node) for _, node in itertools.groupby(rows, key=lambda row: row[0])]
    random.shuffle(nodes)
    peer = DuckDb() if which == "duckdb" else Sqlite() if which == "sqlite" else Postgres(which)
    print(peer.name)

    empty, first = resident_mib(), ingest(peer, nodes)
    if peer.is_in_process:
        print(f"memory that the fleet adds\t{resident_mib() - empty}")
    peer.tidy()
    for name, ask in questions(peer, rows).items():
        occasional = []
        for _ in range(9):
            peer.replace(nodes[0])()
            time.sleep(0.5)
            occasional.append(seconds(ask))
        calls = max(5, min(2000, int(1 / min(occasional))))
        print(f"now and then: {name}\t{1000 * statistics.median(occasional)}")
        print(f"in a loop: {name}\t{1000 * statistics.median(seconds(ask) for _ in range(calls))}")
    if peer.is_durable:
        for node in nodes:
            node[0][VBIOS] = "96.00.FF.00.01"
        print(f"first reports, durable\t{first}\nchanged reports, durable\t{ingest(peer, nodes)}")


if __name__ == "__main__":
    main(sys.argv[1])
