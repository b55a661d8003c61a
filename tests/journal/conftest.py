"""A journal that holds a first plan."""

import pytest
from support.journal_lines import create_planned_harness


@pytest.fixture(scope="session")
def planned_harness(tmp_path_factory):
    """A harness with one plan. It is shared, so tests modify only copies of it."""
    return create_planned_harness(tmp_path_factory.mktemp("planned"))


@pytest.fixture
def harness(planned_harness, tmp_path):
    return planned_harness.copy_to(tmp_path)
