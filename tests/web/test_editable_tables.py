"""Edits to the input tables through the API."""

import polars as pl
import pytest
from support.web_harness import SOUP_DISPLAY_NAME, read_file_contents

pytestmark = pytest.mark.usefixtures("disabled_worker")
PRODUCTS_URL = "/api/v1/tables/products"


def put_first_product(client, table, **cells):
    table["rows"][0] |= cells
    return client.put(PRODUCTS_URL, json=table)


def test_save_table_rejects_stale_version(harness):
    client = harness.create_client()
    table = client.get(PRODUCTS_URL).json
    assert put_first_product(client, table, cost="5").status_code == 200
    assert put_first_product(client, table, cost="6").status_code == 409
    assert pl.read_csv(harness.directory / "products.csv")["cost"].to_list() == [5, 4]


def test_save_table_rejects_invalid_cell_by_title_and_row(harness):
    client, original_contents = harness.create_client(), read_file_contents(harness.directory)
    response = put_first_product(client, client.get(PRODUCTS_URL).json, shelf_life="-2")
    assert response.json["error"].startswith("Products, row 2")
    assert read_file_contents(harness.directory) == original_contents


def test_saved_table_and_download_escape_formulas(harness):
    client = harness.create_client()
    put_first_product(client, client.get(PRODUCTS_URL).json, cost="5")
    assert pl.read_csv(harness.directory / "products.csv")["name"][1] == f"'{SOUP_DISPLAY_NAME}"
    assert f"'{SOUP_DISPLAY_NAME}" in client.get("/api/v1/lists/orders.csv").text
