"""Awkward shapes, each at one size and at ten times that size."""

import random
from collections.abc import Callable
from pathlib import Path

import corpus
from harness import Flakescope

Figures = tuple[float, float]


def failing(name: str, text: str = "expected 3, got 4") -> str:
    return f'<testcase name="{name}" time="1"><failure message="{text}"/></testcase>'


def passing(name: str) -> str:
    return f'<testcase name="{name}" time="1"/>'


def store(flakescope: Flakescope, root: Path, builds: list[tuple[str, str, list[str]]]) -> Figures:
    """Each build is a job, a branch and its cases."""
    for index, (job, branch, cases) in enumerate(builds):
        started, report = corpus.NEWEST - (len(builds) - index) * 60, corpus.suite("e2e", cases)
        folder = root / "logs" / job / str(started)
        corpus.write_metadata(folder, started, report, corpus.REGIONS[index % 5], branch)
        (folder / "artifacts" / "junit.xml").write_text(report)
    return flakescope.run("ingest", "prow", root / "logs")


def explain_failures(flakescope: Flakescope, root: Path, size: int) -> Figures:
    names = [f"test {number}" for number in range(size)]
    store(flakescope, root, [("e2e", "main", [passing(name) for name in names])] * 5)
    (root / "pull.xml").write_text(corpus.suite("e2e", [failing(name) for name in names]))
    flakescope.run(
        "ingest", "junit", root / "pull.xml", "--job=e2e", "--branch=main", "--pr=7", "--repository=acme/platform"
    )
    return flakescope.run("explain", "--pr=7", "--format=json")


def advise_on(flakescope: Flakescope, root: Path, places: list[tuple[str, str]]) -> Figures:
    rng = random.Random(0)
    builds = [
        (job, branch, [(failing if rng.random() < 0.1 else passing)(f"test {number}") for number in range(10)])
        for job, branch in places * 5
    ]
    store(flakescope, root, builds)
    return flakescope.run("recommend", "--format=json")


def recommend_for_branches(flakescope: Flakescope, root: Path, size: int) -> Figures:
    return advise_on(flakescope, root, [("e2e", f"topic-{number}") for number in range(size)])


def recommend_for_jobs(flakescope: Flakescope, root: Path, size: int) -> Figures:
    return advise_on(flakescope, root, [(f"e2e-{number}", "main") for number in range(size)])


def ingest_tests(flakescope: Flakescope, root: Path, size: int) -> Figures:
    return store(flakescope, root, [("e2e", "main", [passing(f"test {number}") for number in range(size)])] * 20)


def parse_json_string(flakescope: Flakescope, root: Path, size: int) -> Figures:
    with (root / "go.json").open("w") as file:
        file.write('{"Action":"output","Package":"p","Test":"TestA","Output":"')
        file.writelines("x" * 2**20 for _ in range(size))
        file.write('"}\n{"Action":"fail","Package":"p","Test":"TestA"}\n')
    return flakescope.run("parse", root / "go.json")


# The cheapest come first, since a child's peak memory starts at that of this process.
SHAPES: list[tuple[Callable[[Flakescope, Path, int], Figures], int]] = [
    (parse_json_string, 30),
    (explain_failures, 2000),
    (recommend_for_branches, 200),
    (recommend_for_jobs, 200),
    (ingest_tests, 10_000),
]


def growth(binary: Path, root: Path) -> None:
    for shape, least in SHAPES:
        for size in (least, 10 * least):
            folder = root / f"{shape.__name__}-{size}"
            folder.mkdir()
            took, memory = shape(Flakescope(binary, folder / "db"), folder, size)
            print(f"{shape.__name__}, {size}: {took:.2f} s in {memory:.0f} MB")
