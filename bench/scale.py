"""More than one process can hold: many windows, many projects, many uploads at once, and a year in Trino."""

import http.client
import itertools
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import corpus
from harness import Flakescope, Server, seconds, stand_in

PROJECTS = 1000
UPLOADS = 2015


def windows(binary: Path, root: Path) -> None:
    corpus.write_linked(root / "builds", 1000, 400)
    flakescope = Flakescope(binary, root / "db")
    flakescope.run("ingest", "prow", root / "builds")
    with flakescope.serve() as server:
        for days in range(400, 280, -10):
            server.get(f"/tests?days={days}")
        print(f"twelve windows on {(root / 'db').stat().st_size / 2**20:.0f} MB: {server.peak_mb():.0f} MB")


def projects(binary: Path, root: Path, postgres: str) -> None:
    rng = random.Random(0)
    reports = [corpus.suite("e2e", [corpus.case(number, rng) for number in range(1000)]) for _ in range(50)]
    (root / "flakescope.toml").write_text("[serve]\ncache_mb = 512")
    flakescope = Flakescope(binary, postgres, folder=root)
    with flakescope.serve() as first, flakescope.serve() as second, ThreadPoolExecutor(4) as pool:
        replicas = (first, second)

        def upload(nth: int) -> int:
            query = f"project=p{nth % PROJECTS}&job=e2e&branch=main&run_id={nth}"
            return replicas[nth // PROJECTS % 2].upload(query, rng.choice(reports))

        def visit(server: Server, project: int) -> float:
            return seconds(partial(server.get, f"/tests?project=p{project}"))

        began = time.perf_counter()
        statuses = set(pool.map(upload, range(10 * PROJECTS)))
        print(f"projects: {10 * PROJECTS} uploads in {time.perf_counter() - began:.0f} s, with the statuses {statuses}")
        for server in replicas:
            page = statistics.median(visit(server, project) for project in range(PROJECTS))
            while (metrics := server.get("/metrics")).count(b"flakescope_project_open_advice{") < PROJECTS:
                time.sleep(1)
            scrape = seconds(partial(server.get, "/metrics"))
            print(
                f"a replica: a first page in {1000 * page:.0f} ms, {len(metrics) >> 10} kB of metrics in {scrape:.2f} s"
            )
        print(f"peak memory: {first.peak_mb():.0f} MB and {second.peak_mb():.0f} MB")


def uploads(binary: Path, postgres: str, restart: str | None) -> None:
    """Clients try until they are answered, while replicas are killed and the database is restarted."""
    flakescope, rng = Flakescope(binary, postgres), random.Random(0)
    replicas = [flakescope.listen(), flakescope.listen()]
    report = corpus.suite("e2e", [corpus.case(number, rng) for number in range(500)])

    def upload(nth: int) -> None:
        for attempt in itertools.count(nth):
            try:
                if replicas[attempt % 2].upload(f"job=e2e&run_id={nth}", report) == 200:
                    return
            except (OSError, http.client.HTTPException):
                pass
            time.sleep(0.1)

    with ThreadPoolExecutor(32) as pool:
        sent, kills, restarts = [pool.submit(upload, nth) for nth in range(UPLOADS)], 0, 0
        for fault in range(1, 10):
            sent[fault * UPLOADS // 10].result()
            if restart and fault % 3 == 0:
                subprocess.run(restart, shell=True, check=True, stdout=subprocess.DEVNULL)
                restarts += 1
            else:
                replicas[fault % 2].process.kill()
                replicas[fault % 2], kills = flakescope.listen(), kills + 1
    # Not from a server, whose lists may lag.
    report_runs = [str(binary), "--db", postgres, "report", "runs", "--format=json"]
    runs = json.loads(subprocess.run(report_runs, capture_output=True, check=True).stdout)
    whole = sum(run["passed"] + run["failed"] + run["skipped"] == 500 for run in runs)
    print(
        f"uploads: {UPLOADS} through {kills} kills and {restarts} restarts gave {len(runs)} runs, {whole} of them exact"
    )
    for server in replicas:
        server.process.kill()


def trino(binary: Path, root: Path, cluster: Path, builds: int = 44_000) -> None:
    corpus.write_linked(root / "builds", builds, 364)
    flakescope, archive = Flakescope(binary, root / "db", folder=root), "[archive]\nlocation = 'archive'\n"
    (root / "flakescope.toml").write_text(archive)

    def step(*arguments: str) -> None:
        took, memory = flakescope.run(*arguments)
        print(f"{builds * corpus.TESTS:,} results, {' '.join(arguments)}: {took:.0f} s in {memory:.0f} MB")

    step("ingest", "prow", "builds")
    step("archive", "sync")
    step("prune", "--keep-days=30")
    print(f"the archive has {sum(file.stat().st_size for file in root.rglob('*.parquet')) >> 20} MB")
    with stand_in(cluster) as (url,):
        (root / "flakescope.toml").write_text(f"{archive}[archive.trino]\nurl = '{url}'")
        step("archive", "create-tables")
        step("report", "tests", "--days=365", "--format=json")
