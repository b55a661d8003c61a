"""The directory sent/, to which `plan` adds each day's firm orders and from which it reads them."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support.command_inputs import NAIVE_MODEL_FLAGS, write_products_file, write_sales_file
from support.factories import get_date

from shelfcast.cli import main

YESTERDAY_FILE_NAME = f"{get_date(-1)}.csv"
TODAY_FILE_NAME = f"{get_date(0)}.csv"


class RepeatedPlans(NamedTuple):
    """Copies of the output directory after each of four consecutive plans."""

    yesterday: Path
    today: Path
    repeated_command: Path
    repeated_record: Path


@pytest.fixture(scope="module")
def plans(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sent")
    output_directory = directory / "out"
    sales_path = write_sales_file(directory / "sales.csv", np.random.default_rng(7), [5, 9])
    products_path = write_products_file(directory / "products.csv", "a", "b")
    arguments = [sales_path, "--products", products_path, *NAIVE_MODEL_FLAGS]
    arguments += ["--sent", output_directory / "sent", "--out", output_directory]

    def run_plan(copy_name, *plan_arguments):
        assert main(["plan", *map(str, plan_arguments)]) == 0
        return shutil.copytree(output_directory, directory / copy_name)

    return RepeatedPlans(
        run_plan("yesterday", *arguments, "--today", get_date(-1)),
        run_plan("today", *arguments),
        run_plan("repeated_command", *arguments),
        run_plan("repeated_record", "--settings", output_directory / "plan.run.toml"),
    )


def test_repeated_plan_gives_same_orders(plans):
    expected = (plans.today / "orders.csv").read_bytes()
    assert (plans.repeated_command / "orders.csv").read_bytes() == expected
    assert (plans.repeated_record / "orders.csv").read_bytes() == expected


def test_plan_keeps_one_sent_file_per_date(plans):
    file_names = sorted(path.name for path in (plans.repeated_record / "sent").iterdir())
    assert file_names == [YESTERDAY_FILE_NAME, TODAY_FILE_NAME]


def test_plan_leaves_earlier_sent_file_unchanged(plans):
    expected = (plans.yesterday / "sent" / YESTERDAY_FILE_NAME).read_bytes()
    assert (plans.repeated_record / "sent" / YESTERDAY_FILE_NAME).read_bytes() == expected
