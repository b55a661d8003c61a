"""The facts and warnings of `check`, which fits no model and writes no file."""

import numpy as np
import polars as pl
import pytest
from support.command_inputs import write_sales_file
from support.factories import get_date, make_products

import shelfcast
from shelfcast import models


@pytest.fixture(scope="module")
def sales_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("check") / "sales.csv"
    return write_sales_file(path, np.random.default_rng(7), [5, 9, 7])


@pytest.fixture(scope="module")
def check_result(sales_path):
    """A check of flawed inputs, during which an attempt to fit a model would fail.

    One stock row is negative and one has expired. Item b costs more than its price, and item c is
    not in the products.
    """
    stock = pl.DataFrame(
        {"item": ["a", "b"], "units": [-2, 4], "expires": [get_date(3), get_date(-1)]}
    )
    products = make_products("a", "b", cost=[4.0, 11.0])
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delattr(models, "fit")
        return shelfcast.check(sales_path, products, stock=stock, quiet=True)


def test_check_describes_inputs(check_result):
    facts = " ".join(check_result.facts)
    assert "Read 2 rows from the stock frame" in facts
    assert "3 series of 1 store and 3 items" in facts


def test_check_warns_once_per_flaw(check_result):
    assert len(check_result.warnings) == 3
    for expected_text in ("2 stock rows negative or already expired", ": b.", ": c."):
        assert expected_text in " ".join(check_result.warnings)


@pytest.mark.usefixtures("check_result")
def test_check_writes_no_file(sales_path):
    assert list(sales_path.parent.iterdir()) == [sales_path]


def test_check_confirms_valid_inputs(run_command, sales_path):
    assert run_command("check", sales_path).err.endswith("Nothing looks wrong.\n")
