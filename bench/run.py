"""Measures a flakescope binary beside the peer, and prints the figures of docs/performance.md."""

import argparse
import http.client
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import corpus

CLIENTS = 32
PAGES = ("/", "/tests", "/suites", "/regions", "/failures", "/runs", "/advice", "/health?branch=main")
ROUTES = ("tests", "suites", "regions", "failures", "runs", "recommendations")


def seconds(work: Callable[[], object], repeat: int = 1) -> float:
    """The best of so many."""
    times = []
    for _ in range(repeat):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def cached(folder: Path) -> Path:
    """Reads its files into the page cache, from which an idle machine may have dropped them."""
    for file in folder.rglob("*.*"):
        file.read_bytes()
    return folder


def uncached(folder: Path) -> Path:
    for file in folder.rglob("*.*"):
        with file.open() as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return folder


@dataclass
class Flakescope:
    binary: Path
    database: Path | str

    def start(self, *arguments: str | Path) -> subprocess.Popen[str]:
        command = [self.binary, "--db", self.database, *arguments]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def run(self, *arguments: str | Path) -> tuple[float, float]:
        """Its seconds, and its peak memory in MB."""
        began, process = time.perf_counter(), self.start(*arguments)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{arguments} failed: {process.communicate()[1]}")
        return time.perf_counter() - began, usage.ru_maxrss / 1024

    def ask(self, *arguments: str) -> float:
        return min(self.run(*arguments, "--format", "json")[0] for _ in range(3))


def get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    reply = connection.getresponse()
    if reply.status != 200:
        raise SystemExit(f"{path} answered {reply.status}")
    return reply.read()


def serve_while_ingesting(flakescope: Flakescope, more: Path) -> None:
    """Clients that never pause ask for every page and route in turn, for as long as the ingest lasts."""
    server = flakescope.start("serve", "--listen", "127.0.0.1:0")
    try:
        address = next(line for line in server.stderr or () if "Serving on" in line).split("//")[1].strip()
        # It logs every request, and would stall on a full pipe.
        threading.Thread(target=deque, args=(server.stderr, 0), daemon=True).start()
        first = http.client.HTTPConnection(address)
        test, run = (json.loads(get(first, f"/api/v1/{rows}?limit=1"))[0]["id"] for rows in ("tests", "runs"))
        # These never lag behind the newest run, so they cost the most.
        verdicts = ["/api/v1/health?branch=main", f"/api/v1/runs/{run}/explanation"]
        paths = [*PAGES, f"/tests/{test}", f"/runs/{run}", *(f"/api/v1/{route}" for route in ROUTES), *verdicts]
        for path in paths:
            get(first, path)
        ingest = flakescope.start("ingest", "prow", more)

        def client(offset: int) -> list[tuple[str, float]]:
            connection, times = http.client.HTTPConnection(address), list[tuple[str, float]]()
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
    finally:
        server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--builds", type=int, default=2000, help=f"of {corpus.TESTS} tests each")
    parser.add_argument("--postgres", metavar="URL", help="an empty database, to measure that engine too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root, builds = Path(name), options.builds
        for part, count, days_ago in (("whole", builds, 0), ("tenth", builds // 10, 0), ("older", builds // 2, 60)):
            corpus.write(root / part, count, days_ago)
        corpus.write(root / "newer", builds // 2, -1)
        corpus.write(root / "ginkgo", builds // 10, as_ginkgo=True)
        os.sync()

        whole, tenth = (Flakescope(options.binary, root / f"{part}.db") for part in ("whole", "tenth"))
        postgres = [("whole", "PostgreSQL", Flakescope(options.binary, options.postgres))] if options.postgres else []
        for part, engine, flakescope in (("tenth", "SQLite", tenth), ("whole", "SQLite", whole), *postgres):
            took, memory = flakescope.run("ingest", "prow", cached(root / part))
            asked = (
                f"report tests {flakescope.ask('report', 'tests'):.2f} s, recommend {flakescope.ask('recommend'):.2f} s"
            )
            print(f"{part}, {engine}: ingest {took:.2f} s in {memory:.0f} MB, {asked}")
        took, memory = Flakescope(options.binary, root / "ginkgo.db").run("ingest", "prow", cached(root / "ginkgo"))
        print(f"a tenth with timelines: ingest {took:.2f} s in {memory:.0f} MB")
        took, _ = Flakescope(options.binary, root / "cold.db").run("ingest", "prow", uncached(root / "whole"))
        print(f"whole, from the disk: ingest {took:.2f} s")
        print(f"size: {(root / 'whole.db').stat().st_size / builds / corpus.TESTS:.1f} bytes a result")
        took, memory = whole.run("export", root / "results.parquet")
        print(f"export: {took:.2f} s in {memory:.0f} MB")
        whole.run("ingest", "prow", root / "older")
        print(f"with older history: report tests {whole.ask('report', 'tests'):.2f} s")
        serve_while_ingesting(whole, root / "newer")

        # Last, because a child's peak memory starts at its parent's, which the peer's libraries would raise.
        import peer

        database = root / "peer.duckdb"
        cached(root / "whole")
        took, flips = seconds(lambda: peer.ingest(root / "whole", database)), seconds(lambda: peer.report(database), 3)
        size = database.stat().st_size / builds / corpus.TESTS
        print(f"peer: ingest {took:.2f} s, flips {flips:.2f} s, {size:.1f} bytes a result")
        for part in ("tenth", "ginkgo"):
            print(
                f"peer, {part}: ingest {seconds(partial(peer.ingest, cached(root / part), root / f'{part}.duckdb')):.2f} s"
            )


if __name__ == "__main__":
    main()
