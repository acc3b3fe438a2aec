"""Runs and measures a flakescope binary."""

import http.client
import os
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = "benchmark"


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
class Server:
    process: subprocess.Popen[str]
    address: str

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address)

    def get(self, path: str) -> bytes:
        return get(self.connect(), path)

    def upload(self, query: str, report: str) -> int:
        connection = self.connect()
        connection.request("POST", f"/api/v1/uploads?{query}", report, {"Authorization": f"Bearer {TOKEN}"})
        return connection.getresponse().status

    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@dataclass
class Flakescope:
    binary: Path
    database: Path | str
    variables: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None

    def start(self, *arguments: str | Path) -> subprocess.Popen[str]:
        command = [self.binary, "--db", self.database, *arguments]
        variables = {**os.environ, "FLAKESCOPE_TOKEN": TOKEN, **self.variables}
        return subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=variables, cwd=self.folder
        )

    def run(self, *arguments: str | Path) -> tuple[float, float]:
        """Its seconds, and its peak memory in MB. An answer of no is no failure."""
        began, process = time.perf_counter(), self.start(*arguments)
        said = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            raise SystemExit(f"{arguments} failed: {said}")
        return time.perf_counter() - began, usage.ru_maxrss / 1024

    def ask(self, *arguments: str) -> float:
        return min(self.run(*arguments, "--format", "json")[0] for _ in range(3))

    def listen(self) -> Server:
        process = self.start("serve", "--listen", "127.0.0.1:0")
        address = next(line for line in process.stderr or () if "Serving on" in line).split("//")[1].split()[0]
        # It logs every request, and would stall on a full pipe.
        threading.Thread(target=deque, args=(process.stderr, 0), daemon=True).start()
        return Server(process, address)

    @contextmanager
    def serve(self) -> Iterator[Server]:
        server = self.listen()
        try:
            yield server
        finally:
            server.process.kill()


@contextmanager
def stand_in(program: Path, *arguments: str) -> Iterator[list[str]]:
    """Starts one of the examples of the `fakes` crate, and gives the words that it prints."""
    with subprocess.Popen([program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split() if process.stdout else []


def get(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    reply = connection.getresponse()
    if reply.status != 200:
        raise SystemExit(f"{path} answered {reply.status}")
    return reply.read()
