"""The files and tables that `plan` produces, and their consistency with each other."""

import shutil

import openpyxl
import pandas as pd
import polars as pl
import pytest
from support.factories import get_date, make_products, make_sales

import shelfcast

MARKUP_NAME = '=SUM(1) <img src=x onerror=alert(1)></script><a href="x">'
SMALL_MODEL_OPTIONS = {"sample": 2000, "trees": 5, "quiet": True}
NAIVE_MODEL_OPTIONS = {"model": "seasonal-naive", "quiet": True}


def read_csv(path):
    return pl.read_csv(path, schema_overrides={"store": pl.String, "item": pl.String})


def sum_units_by_kitchen(table):
    return sorted(table.group_by("kitchen").agg(pl.sum("units")).rows())


@pytest.fixture(scope="module")
def plan_directory(retailer_settings_path, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("plan")
    shelfcast.plan(settings=retailer_settings_path, out=output_directory, **SMALL_MODEL_OPTIONS)
    return output_directory


def test_pack_list_matches_firm_orders(plan_directory):
    columns = ["store", "item", "delivery_date", "units"]
    firm_orders = read_csv(plan_directory / "orders.csv").filter("firm", pl.col("units") > 0)
    pack_list = read_csv(plan_directory / "pack_list.csv")
    assert len(firm_orders) > 20
    assert sorted(firm_orders.select(columns).rows()) == sorted(pack_list.select(columns).rows())


def test_firm_cook_list_matches_pack_list(plan_directory):
    cook_list = read_csv(plan_directory / "cook_list.csv")
    pack_list = read_csv(plan_directory / "pack_list.csv")
    assert sum_units_by_kitchen(cook_list.filter("firm")) == sum_units_by_kitchen(pack_list)


def test_cook_list_covers_several_days(plan_directory):
    assert read_csv(plan_directory / "cook_list.csv")["cook_date"].n_unique() > 3


def test_sent_file_matches_firm_orders(plan_directory):
    firm_orders = read_csv(plan_directory / "orders.csv").filter("firm")
    assert read_csv(plan_directory / "sent" / "2026-10-15.csv").equals(firm_orders)


def test_workbook_matches_orders(plan_directory):
    orders = read_csv(plan_directory / "orders.csv")
    sheet = openpyxl.load_workbook(plan_directory / "plan.xlsx")["Orders"]
    column_index = orders.columns.index("units")
    assert [row[column_index] for row in sheet.values] == ["units", *orders["units"]]


@pytest.mark.parametrize(
    ("function_name", "filename"), [("order", "orders.csv"), ("forecast", "forecast.csv")]
)
def test_standalone_command_matches_plan(
    plan_directory, retailer_settings_path, tmp_path, function_name, filename
):
    api_function = getattr(shelfcast, function_name)
    api_function(settings=retailer_settings_path, out=tmp_path / filename, **SMALL_MODEL_OPTIONS)
    assert read_csv(tmp_path / filename).equals(read_csv(plan_directory / filename))


def test_kitchen_lists_include_earlier_uncooked_orders():
    shipments = pl.DataFrame(
        {"item": "soup", "delivery_date": [get_date(0), get_date(1)], "units": [10, 13]}
    )
    products = make_products(shelf_life=1)
    plan = shelfcast.plan(make_sales([10] * 84), products, sent=shipments, lead_time=2)
    expected_cook_rows = [(get_date(0), 13), (get_date(1), 10)]
    expected_pack_rows = [(get_date(1), 13), (get_date(2), 10)]
    assert plan.cook_list.filter("firm").select("cook_date", "units").rows() == expected_cook_rows
    assert plan.pack_list.select("expires", "units").rows() == expected_pack_rows


def test_plan_returns_pandas_for_pandas_input():
    sales = pd.DataFrame(make_sales([10] * 84).to_dict(as_series=False))
    plan = shelfcast.plan(sales, make_products(shelf_life=1), **NAIVE_MODEL_OPTIONS)
    assert isinstance(plan.cook_list, pd.DataFrame)
    assert list(plan.orders["units"]) == [10]


def test_failed_plan_leaves_previous_outputs(
    plan_directory, retailer_settings_path, run_command, tmp_path
):
    output_directory = shutil.copytree(plan_directory, tmp_path / "plan")

    def read_outputs():
        return {path: path.read_bytes() for path in output_directory.rglob("*.*")}

    previous_outputs, stock_path = read_outputs(), tmp_path / "stock.csv"
    stock_path.write_text("store,item,units\n10001,07100,plenty\n")
    arguments = (
        "--settings",
        retailer_settings_path,
        "--stock",
        stock_path,
        "--out",
        output_directory,
    )
    assert (
        "stock.csv, row 2, column units"
        in run_command("plan", *arguments, expected_exit_code=2).err
    )
    assert read_outputs() == previous_outputs


@pytest.mark.parametrize(
    ("function_name", "options"),
    [
        ("plan", {}),
        ("replay", {"start": get_date(-7)}),
        (
            "schedule",
            {
                "locations": pl.DataFrame(
                    {"store": [MARKUP_NAME], "allowed_days": "mon,thu", "delivery_cost": 5}
                )
            },
        ),
    ],
)
def test_report_escapes_markup_in_names(open_report, tmp_path, function_name, options):
    sales, products = make_sales([10] * 42, MARKUP_NAME, MARKUP_NAME), make_products(MARKUP_NAME)
    api_function, output_directory = getattr(shelfcast, function_name), tmp_path / function_name
    api_function(sales, products, out=output_directory, **options, **NAIVE_MODEL_OPTIONS)
    with open_report(output_directory / "report.html") as page:
        assert MARKUP_NAME in page.inner_text("main")
        if function_name == "plan":
            page.select_option("#sheet", f"store:{MARKUP_NAME}")
            assert f"Van to {MARKUP_NAME}" in page.inner_text("#location-sheet")
        assert page.locator("main img, main a").count() == 0
