import pytest
from backup import export, restore


@pytest.mark.timeout(600)
def test_export() -> None:
    export()


@pytest.mark.timeout(600)
def test_restore() -> None:
    restore()
