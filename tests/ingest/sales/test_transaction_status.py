"""Columns that mark transaction lines as voided, cancelled, refunded or failed."""

import pytest
from support.file_formats import read_sales_inputs, read_unit_totals
from support.ingest_harness import START_DATE, assert_input_error


def format_status_csv(status_header, lines):
    """Return sales of one item on one date. Each of `lines` holds `units,status`."""
    body = [f"{START_DATE},pie,{line}" for line in lines]
    return "\n".join([f"date,item,units,{status_header}", *body])


@pytest.fixture
def assert_net_units(write_sales):
    """Return a function that asserts the total units of lines with a status column."""

    def assert_total(status_header, lines, expected_units, **options):
        path = write_sales(format_status_csv(status_header, lines))
        assert read_unit_totals(path, **options) == {("", "pie", START_DATE): expected_units}

    return assert_total


@pytest.mark.parametrize(
    ("header", "sold_status", "voided_status"),
    [
        ("is_void", "0", "1"),
        ("Voided?", "", "Y"),
        ("CancelledAt", "", "2024-03-06 10:00"),
        ("Void reason", "", "Rung twice"),
        ("Storno", "nein", "ja"),
        ("Refunded", "no", "yes"),
        ("Order status", "Complete", "Canceled by customer"),
        ("payment_state", "ok", "payment_failed"),
        ("status", "paid", "refunded"),
    ],
)
def test_status_column_drops_voided_line(assert_net_units, header, sold_status, voided_status):
    assert_net_units(header, [f"5,{sold_status}", f"2,{voided_status}"], expected_units=5)


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("status", ["5,paid", "-2,refunded"]),
        ("Type", ["5,Sale", "2,Return"]),
        ("Type", ["5,Sale", "-2,Refund"]),
    ],
)
def test_status_column_subtracts_return(assert_net_units, header, lines):
    assert_net_units(header, lines, expected_units=3)


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("status", ["5,not cancelled", "2,partially refunded"]),
        ("Type", ["5,hot", "2,cold"]),
        ("State", ["5,TX", "2,OH"]),
        ("returns", ["5,0", "2,1"]),
        ("return_customer", ["5,no", "2,yes"]),
    ],
)
def test_status_detection_keeps_lines_with_unrelated_values(assert_net_units, header, lines):
    assert_net_units(header, lines, expected_units=7)


@pytest.mark.parametrize(
    ("header", "lines", "options", "expected_units"),
    [
        ("status", ["5,A", "2,V"], {"void": "Status=v"}, 5),
        ("status", ["5,A", "2,V", "1,C"], {"void": "status=V,C"}, 5),
        ("status", ["5,A", "2,R"], {"returns": "status=R"}, 3),
        ("status", ["5,paid", "2,failed"], {"sold": "status=failed"}, 7),
        ("status", ["5,A", "2,V"], {"sold": "status"}, 7),
        ("Void qty", ["5,1", "2,0"], {"returns": "Void qty"}, 6),
        ("match_cancelled", ["5,0", "2,1"], {"known": "match_cancelled"}, 7),
    ],
)
def test_status_option_overrides_detection(
    assert_net_units, header, lines, options, expected_units
):
    assert_net_units(header, lines, expected_units, **options)


@pytest.mark.parametrize("header", ["status", "is_void", "note"])
@pytest.mark.parametrize("flag", ["", "0", "no"])
def test_void_option_marks_nothing_if_column_flags_no_line(assert_net_units, header, flag):
    assert_net_units(header, [f"5,{flag}", f"2,{flag}"], expected_units=7, void=header)


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("status", ["5,A", "2,V"]),
        ("status", ["5,1", "2,0"]),
        ("Void qty", ["5,1", "2,0"]),
        ("Refunded amount", ["5,0", "2,3.50"]),
        ("match_cancelled", ["5,0", "2,1"]),
        ("cancelled", ["5,A", "2,B"]),
        ("note", ["5,", "2,VOID: wrong till"]),
        ("is_refund", ["5,0", "2,1"]),
        ("type", ["5,sale", "2,waste"]),
        ("type", ["5,sale", "-2,void"]),
        ("status", ["5,paid", "2,refunded", "-2,paid"]),
    ],
)
def test_status_detection_rejects_ambiguous_column(write_sales, header, lines):
    path = write_sales(format_status_csv(header, lines))
    with assert_input_error(
        "ambiguous_value",
        f"`void='{header}",
        "`sold=",
        filename="sales.csv",
        column=header,
        option="void",
    ):
        read_sales_inputs(path)
