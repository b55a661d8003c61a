"""Sales that are uploaded, or read from a database."""

import sqlite3
from contextlib import closing

import polars as pl
import pytest
from support.factories import get_date
from support.web_harness import make_constant_sales

pytestmark = pytest.mark.usefixtures("disabled_reports")


def test_rejected_upload_does_not_block_later_files(harness):
    harness.set_clock(1, "04:00")
    invalid_content = b"store,item,date,units\nnorth,pie,soon,1\n"
    assert harness.upload_sales("bad.csv", invalid_content).status_code == 202
    client = harness.start().create_client()
    valid_content = make_constant_sales(2, 1).write_csv().encode()  # It overlaps by one day.
    assert harness.upload_sales("../../pos.csv", valid_content).json["new"] == ["pos.csv"]
    assert harness.upload_sales("again.csv", valid_content).json["new"] == []

    sales_status = client.get("/api/v1/sales").json
    assert sales_status["files"] == ["sales/past.csv", "sales/pos.csv"]
    assert "'soon' is not a date" in sales_status["refused"]["bad.csv"]
    assert "bad.csv are not in use" in client.get("/today").text
    assert "4 series of 2 stores" in " ".join(sales_status["understood"])
    assert client.delete("/api/v1/sales?name=bad.csv").json["refused"] == {}

    assert harness.list_planning_dates() == [get_date(0), get_date(1)]
    series_detail = client.get("/api/v1/line?store=north&item=soup").json
    assert [period["units"] for period in series_detail["sales"][-3:]] == [10, 10, 10]


def test_sales_query_is_planned_and_disables_uploads(harness):
    settings_path = harness.directory / "chain.toml"
    query = 'sales = "pos.db"\nquery = "SELECT * FROM sales"'
    settings_path.write_text(settings_path.read_text().replace('sales = "sales"', query))
    with closing(sqlite3.connect(harness.directory / "pos.db")) as connection, connection:
        connection.execute("CREATE TABLE sales (store, item, date, units)")
        connection.executemany(
            "INSERT INTO sales VALUES (?,?,?,?)", make_constant_sales(57, 1).cast(pl.String).rows()
        )
    harness.run_scheduler_until_idle(1, "05:00")
    assert harness.list_planning_dates() == [get_date(0), get_date(1)]
    assert "short of today" not in harness.create_client().get("/today").text
    assert "from a query" in harness.upload_sales("more.csv", b"x").json["error"]


def test_upload_over_limit_is_rejected(harness):
    harness.start(upload_limit=1)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    body += b"1" * 2**20 + b"\r\n--b--\r\n"
    content_type = "multipart/form-data; boundary=b"
    response = harness.create_client().post("/api/v1/sales", data=body, content_type=content_type)
    assert (response.status_code, response.json["error"]) == (
        413,
        "That is more than the limit of 1 MB.",
    )
