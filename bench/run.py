"""Measures a flakescope binary, and prints the figures of docs/performance.md."""

import argparse
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import growth
import scale
import speed
from harness import Flakescope, stand_in


def first_answer(binary: Path, root: Path, github: Path) -> None:
    """A bare `init` on 2,000 jobs, where every request takes 100 ms."""
    for runs, jobs in ((200, 10), (2000, 1)):
        folder = root / str(runs)
        subprocess.run(["git", "init", "--quiet", folder], check=True)
        subprocess.run(["git", "remote", "add", "origin", "https://github.com/acme/shop"], cwd=folder, check=True)
        with stand_in(github, str(runs), str(jobs), "100") as (url, token):
            took, _ = Flakescope(binary, folder / "db", {"GITHUB_API_URL": url, "GITHUB_TOKEN": token}, folder).run(
                "init"
            )
        (read,) = sqlite3.connect(folder / "db").execute("SELECT count(*) FROM runs").fetchone()
        print(f"init, {runs} workflow runs of {jobs}: {took:.1f} s, {read} jobs read")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("parts", nargs="*", default=["realistic", "bare", "growth", "windows"])
    parser.add_argument("--postgres", metavar="URL", help="an empty database, for one part")
    parser.add_argument("--restart", metavar="COMMAND", help="restarts that database, for `uploads`")
    parser.add_argument("--fakes", type=Path, default="target/debug/examples", help="the examples of that crate")
    options = parser.parse_args()
    binary, fakes = options.binary.resolve(), options.fakes.resolve()
    parts: dict[str, Callable[[Path], None]] = {
        "realistic": lambda root: speed.realistic(binary, root, options.postgres),
        "bare": lambda root: speed.bare(binary, root),
        "growth": lambda root: growth.growth(binary, root),
        "windows": lambda root: scale.windows(binary, root),
        "init": lambda root: first_answer(binary, root, fakes / "github"),
        "projects": lambda root: scale.projects(binary, root, options.postgres),
        "uploads": lambda _: scale.uploads(binary, options.postgres, options.restart),
        "trino": lambda root: scale.trino(binary, root, fakes / "trino"),
    }
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    if {"projects", "uploads"} & set(options.parts) and not options.postgres:
        parser.error("that part needs --postgres")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as root:
            parts[part](Path(root))


if __name__ == "__main__":
    main()
