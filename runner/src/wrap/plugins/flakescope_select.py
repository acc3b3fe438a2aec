"""A pytest plugin that keeps only the tests whose names in JUnit match the pattern beside it."""

import re
from pathlib import Path

import pytest


def junit_name(node_id: str) -> str:
    """`tests/a.py::TestB::test_c[x::y]` is `tests.a.TestB::test_c[x::y]`."""
    address, bracket, parameters = node_id.partition("[")
    file, *names = address.split("::")
    *classes, name = [re.sub(r"\.py$", "", file).replace("/", "."), *names]
    return f"{'.'.join(classes)}::{name}{bracket}{parameters}"


def pytest_collection_modifyitems(config: pytest.Config, items: "list[pytest.Item]") -> None:
    wanted = re.compile(Path(__file__).with_name("selected.txt").read_text(encoding="utf-8"))
    config.hook.pytest_deselected(items=[item for item in items if not wanted.fullmatch(junit_name(item.nodeid))])
    items[:] = [item for item in items if wanted.fullmatch(junit_name(item.nodeid))]
