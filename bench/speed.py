"""Ingesting, reporting and serving, beside the peer."""

import json
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import corpus
from harness import Flakescope, cached, get, seconds, uncached

CLIENTS = 32
PAGES = ("/", "/tests", "/suites", "/regions", "/failures", "/runs", "/advice", "/health?branch=main")
ROUTES = ("tests", "suites", "regions", "failures", "runs", "recommendations")


def measure(name: str, flakescope: Flakescope, folder: Path, builds: int) -> None:
    took, memory = flakescope.run("ingest", "prow", cached(folder))
    asked = f"report tests {flakescope.ask('report', 'tests'):.2f} s, recommend {flakescope.ask('recommend'):.2f} s"
    print(f"{name}: ingest {took:.2f} s in {memory:.0f} MB, {asked}")
    if isinstance(flakescope.database, Path):
        print(f"{name}: {flakescope.database.stat().st_size / builds / corpus.TESTS:.1f} bytes a result")


def measure_peer(folder: Path) -> None:
    """In a process of its own, because a child's peak memory starts at its parent's."""
    subprocess.run([sys.executable, Path(__file__).with_name("peer.py"), cached(folder)], check=True)


def realistic(binary: Path, root: Path, postgres: str | None) -> None:
    corpus.write(root / "builds", 400, as_ginkgo=True)
    os.sync()
    measure("realistic, SQLite", Flakescope(binary, root / "db"), root / "builds", 400)
    if postgres:
        measure("realistic, PostgreSQL", Flakescope(binary, postgres), root / "builds", 400)
    measure_peer(root / "builds")


def bare(binary: Path, root: Path) -> None:
    corpus.write(root / "builds", 2000)
    corpus.write(root / "newer", 1000, -1)
    os.sync()
    flakescope = Flakescope(binary, root / "db")
    measure("bare, SQLite", flakescope, root / "builds", 2000)
    measure_peer(root / "builds")
    took, _ = Flakescope(binary, root / "cold.db").run("ingest", "prow", uncached(root / "builds"))
    print(f"bare, from the disk: ingest {took:.2f} s")
    took, memory = flakescope.run("export", root / "results.parquet")
    print(f"bare: export {took:.2f} s in {memory:.0f} MB")
    serve_while_ingesting(flakescope, root / "newer")


def serve_while_ingesting(flakescope: Flakescope, more: Path) -> None:
    """Clients that never pause ask for every page and route in turn, for as long as the ingest lasts."""
    with flakescope.serve() as server:
        test, run = (json.loads(server.get(f"/api/v1/{rows}?limit=1"))[0]["id"] for rows in ("tests", "runs"))
        # These never lag behind the newest run, so they cost the most.
        verdicts = ["/api/v1/health?branch=main", f"/api/v1/runs/{run}/explanation"]
        paths = [*PAGES, f"/tests/{test}", f"/runs/{run}", *(f"/api/v1/{route}" for route in ROUTES), *verdicts]
        for path in paths:
            server.get(path)
        ingest = flakescope.start("ingest", "prow", more)

        def client(offset: int) -> list[tuple[str, float]]:
            connection, times = server.connect(), list[tuple[str, float]]()
            while ingest.poll() is None:
                path = paths[(offset + len(times)) % len(paths)]
                times.append((path, seconds(partial(get, connection, path))))
            return times

        with ThreadPoolExecutor(CLIENTS) as pool:
            times = [each for own in pool.map(client, range(CLIENTS)) for each in own]
        for label, chosen in (("all", paths), ("verdicts", verdicts)):
            took = [1000 * each for path, each in times if path in chosen]
            cuts = statistics.quantiles(took, n=100)
            figures = f"median {cuts[49]:.0f} ms, p95 {cuts[94]:.0f} ms, p99 {cuts[98]:.0f} ms"
            print(f"serving, {label}: {len(took)} requests, {figures}")
