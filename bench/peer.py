"""What an expert would script: lxml on every core, into DuckDB, and a count of flips for each test."""

import json
import sys
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import duckdb
import pyarrow
from harness import seconds
from lxml import etree


def table_of(report: Path) -> Any:
    build = report.parents[1]
    started = json.loads((build / "started.json").read_bytes())["timestamp"]
    cases = etree.parse(report).getroot()
    return pyarrow.table(
        {
            "job": pyarrow.repeat(build.parent.name, len(cases)),
            "started": pyarrow.repeat(started, len(cases)),
            "name": [case.get("name") for case in cases],
            "seconds": [float(case.get("time")) for case in cases],
            "outcome": [case[0].tag if len(case) else "passed" for case in cases],
        }
    )


def ingest(corpus: Path, database: Path) -> None:
    with Pool() as pool, duckdb.connect(database) as db:
        tables = pool.map(table_of, list(corpus.glob("logs/*/*/artifacts/junit.xml")))
        db.from_arrow(pyarrow.concat_tables(tables)).create("results")


def report(database: Path) -> None:
    with duckdb.connect(database) as db:
        db.sql("""
            with steps as (
                select name, outcome, lag(outcome) over (partition by job, name order by started) as previous
                from results where outcome <> 'skipped')
            select name, count(*), count_if(outcome = 'failure'), count_if(outcome <> previous) from steps group by name
        """).fetchall()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    file = folder.with_suffix(".duckdb")
    took, flips = seconds(lambda: ingest(folder, file)), seconds(lambda: report(file), 3)
    results = sum(report.read_text().count("<testcase") for report in folder.rglob("junit.xml"))
    print(f"peer: ingest {took:.2f} s, flips {flips:.2f} s, {file.stat().st_size / results:.1f} bytes a result")
