"""Fixtures for the tests of output files."""

import pytest
from support.command_inputs import write_sales_file

from shelfcast.config import Settings
from shelfcast.export.output_files import write_files
from shelfcast.export.run_record import RunManifest


@pytest.fixture
def sales_path(tmp_path, rng):
    """A sales file of the items `a` and `b`, alone in its directory."""
    return write_sales_file(tmp_path / "input" / "sales.csv", rng, [5, 9])


@pytest.fixture
def write_outputs():
    """`write_files` with the default settings, and without a run record."""
    return lambda files: write_files(files, Settings(), RunManifest())
