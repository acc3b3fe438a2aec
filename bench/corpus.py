"""A Prow bucket the size of Kubernetes' own: 5,000 tests in every build, a few of them flaky."""

import json
import random
import time
from pathlib import Path

TESTS = 5_000
JOBS = 4
DAY = 86_400
# Recent, since the health of a branch without recent runs takes no work.
NEWEST = int(time.time()) - DAY
GROUPS = ("apps", "auth", "autoscaling", "network", "node", "scheduling", "storage", "windows")
REGIONS = ("us-east-1", "us-west-2", "eu-west-1", "eu-central-1", "ap-south-1")


def case(number: int, rng: random.Random) -> str:
    group = GROUPS[number % len(GROUPS)]
    name = f"[It] [sig-{group}] Controller {number // 25} should reconcile &#34;object {number}&#34; after a restart [Slow]"
    start = f'<testcase name="{name}" classname="{group}"'
    if number % 8 == 5:
        return f'{start} time="0"><skipped message="not supported by this provider"/></testcase>'
    if number % 60 == 0 and rng.random() < 0.06:
        text = f"deployment web-{rng.getrandbits(28):07x} has 1 of 2 replicas: timed out waiting for the condition"
        return f'{start} time="600.2"><failure message="{text}">{text}</failure></testcase>'
    return f'{start} time="{(1 + number % 45) * rng.uniform(0.9, 1.15):.3f}"></testcase>'


def with_timeline(element: str, rng: random.Random) -> str:
    """Gives a pass 3 kB of output, as Ginkgo writes it: eight timed steps, and a wait that polls in each."""
    lines = []
    for step in range(8):
        clock, pod = f"12:0{step}:{rng.uniform(10, 50):.3f}", f"web-{rng.getrandbits(28):07x}"
        lines.append(
            f"STEP: waiting for pod {pod} in phase {'abcdefgh'[step]} - e2e/pods.go:{step + 40} @ 05/01/26 {clock}"
        )
        lines += [f"I0501 {clock} 17 wait.go:90] Pod &#34;{pod}&#34; is Pending, ready=false. Elapsed: 2.004s"] * 3
    return element.replace('"></testcase>', f'"><system-err>{"&#xA;".join(lines)}</system-err></testcase>')


def with_trace(element: str) -> str:
    frames = "".join(
        f"&#xA;example.test/platform/e2e.step{n}(0xc000{n:03})&#xA;&#x9;e2e/pods.go:{n + 90}" for n in range(20)
    )
    return element.replace("</failure>", f"{frames}</failure>")


def write_metadata(folder: Path, started: int, report: str, region: str, branch: str = "main") -> None:
    (folder / "artifacts").mkdir(parents=True)
    start = {"timestamp": started, "repos": {"acme/platform": branch}, "repo-commit": f"{started // 9000:040x}"}
    end = {"timestamp": started + 2700, "passed": "<failure" not in report, "metadata": {"region": region}}
    (folder / "started.json").write_text(json.dumps(start))
    (folder / "finished.json").write_text(json.dumps(end))


def write(root: Path, builds: int, ends_days_ago: int = 0, *, as_ginkgo: bool = False) -> None:
    """Spreads the builds over the 28 days that end then.

    Ginkgo shuffles its specs, a tenth of them have a timeline, and a failure has a trace.
    """
    rng = random.Random(ends_days_ago)
    for index in range(builds):
        started = NEWEST - ends_days_ago * DAY - (builds - 1 - index) * 28 * DAY // builds
        folder = root / "logs" / f"e2e-{index % JOBS}" / str(started)
        elements = [case(number, rng) for number in range(TESTS)]
        if as_ginkgo:
            elements[::10] = [with_trace(with_timeline(element, rng)) for element in elements[::10]]
            rng.shuffle(elements)
        report = suite(f"e2e-{index % JOBS}", elements)
        write_metadata(folder, started, report, rng.choice(REGIONS))
        (folder / "artifacts" / "junit.xml").write_text(report)


def write_linked(root: Path, builds: int, days: int) -> None:
    """A history too large for the disk. Each build's report is a hard link to one of a hundred for its job."""
    rng = random.Random(0)
    root.mkdir()
    pool = [
        (root / f"{nth}.xml", suite(f"e2e-{nth % JOBS}", [case(n, rng) for n in range(TESTS)]))
        for nth in range(100 * JOBS)
    ]
    for file, report in pool:
        file.write_text(report)
    for index in range(builds):
        started = NEWEST - (builds - 1 - index) * days * DAY // builds
        (file, report), folder = (
            rng.choice(pool[index % JOBS :: JOBS]),
            root / "logs" / f"e2e-{index % JOBS}" / str(started),
        )
        write_metadata(folder, started, report, rng.choice(REGIONS))
        (folder / "artifacts" / "junit.xml").hardlink_to(file)


def suite(name: str, elements: list[str]) -> str:
    return "\n".join([f'<testsuite name="{name}">', *elements, "</testsuite>"])
