"""Parsing of the locations, menu, calendar, future and join tables."""

import pytest
from support.factories import get_date
from support.ingest_harness import assert_input_error


def test_locations_parser_reads_header_aliases_and_static_covariate(read_table):
    content = 'Cook_Loc,Sales_Loc,Market,Income\nK1,0012,Austin,"$61,000"\n'
    locations = read_table("locations", content).select("store", "kitchen", "market", "+Income")
    assert locations.rows() == [("12", "K1", "Austin", 61000)]


def test_locations_parser_encodes_delivery_weekdays_as_bitmask(read_table):
    # The least significant bit is Monday.
    expected_bitmasks = {
        "Mon/Wed/Fri": 0b0010101,
        "mondays and fridays": 0b0010001,
        "Mon - Sat": 0b0111111,
        "weekdays": 0b0011111,
        "Tu, Th": 0b0001010,
        "daily": 0b1111111,
        "": None,
    }
    body = "".join(f'{store},"{cell}"\n' for store, cell in enumerate(expected_bitmasks))
    locations = read_table("locations", "store,deliveries\n" + body)
    assert locations["deliveries"].to_list() == list(expected_bitmasks.values())


def test_locations_parser_rejects_invalid_weekdays(read_table):
    with assert_input_error(
        "invalid_value", "days of the week", filename="locations.csv", row=2, column="deliveries"
    ):
        read_table("locations", "store,deliveries\n12,sometimes\n")


def test_locations_parser_rejects_conflicting_rows_of_one_store(read_table):
    with assert_input_error(
        "conflicting_rows", "different values", filename="locations.csv", row=3, column="store"
    ):
        read_table("locations", "store,lead_time\n12,1\n12,2\n")


def test_menu_parser_rejects_reversed_date_range(read_table):
    with assert_input_error(
        "invalid_value", "before the start date", filename="menu.csv", row=2, column="to"
    ):
        read_table("menu", f"item,from,to\nSoup,{get_date(3)},{get_date(1)}\n")


@pytest.mark.parametrize(
    ("content", "fragment"),
    [
        (f"date,store\n{get_date(1)},12\n", "'closed' or 'delivery'"),
        (f"date,market,closed\n{get_date(1)},Austin,yes\n", "no store has one"),
    ],
    ids=["closed_or_delivery", "market_of_stores"],
)
def test_calendar_parser_reports_missing_column(read_table, content, fragment):
    with assert_input_error("missing_column", fragment, filename="calendar.csv"):
        read_table("calendar", content)


def test_calendar_parser_rejects_invalid_closed_flag(read_table):
    with assert_input_error(
        "invalid_value", "true, false", filename="calendar.csv", row=2, column="closed"
    ):
        read_table("calendar", f"date,closed\n{get_date(1)},maybe\n")


def test_calendar_parser_rejects_conflicting_rows_of_one_date(read_table):
    with assert_input_error(
        "conflicting_rows", "conflicts with another row", filename="calendar.csv", column="closed"
    ):
        read_table("calendar", f"date,closed\n{get_date(1)},yes\n{get_date(1)},no\n")


def test_join_parser_requires_key_column(read_table):
    with assert_input_error("missing_column", "no key column", filename="join.csv"):
        read_table("join", "colour,size\nred,1\n")


def test_future_parser_rejects_table_without_rows(read_table):
    with assert_input_error("insufficient_data", "no rows", filename="future.csv"):
        read_table("future", "date,item\n")
