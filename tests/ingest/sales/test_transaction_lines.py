"""Item variants and order-level fields in POS transaction lines."""

import pytest
from support.file_formats import read_unit_totals
from support.ingest_harness import START_DATE
from support.pos_exports import format_pos_export

EXPORT_WITH_VARIANT = format_pos_export(
    "Square", "2024-03-05,13:00:00,Pie,2,Large,P2,$12.00,Payment,Quay,2"
)


def test_pos_variant_is_separate_item(write_sales):
    assert read_unit_totals(write_sales(EXPORT_WITH_VARIANT)) == {
        ("Quay", "Pie", START_DATE): 3,
        ("Quay", "Pie (Large)", START_DATE): 2,
    }


def test_item_option_merges_pos_variants(write_sales):
    totals = read_unit_totals(write_sales(EXPORT_WITH_VARIANT), item="Item")
    assert totals == {("Quay", "Pie", START_DATE): 5}


@pytest.mark.parametrize(
    ("header", "item_cells", "expected_items"),
    [
        ("item,size", ["Pie,S", "Pie,L", "Bun,"], {"Pie (S)", "Pie (L)", "Bun"}),
        ("item,variant", ["Pie,Leek"], {"Pie (Leek)"}),
        ("sku,variant", ["P1,Leek"], {"P1"}),
        ("item,size", ["P1,L"], {"P1"}),
    ],
)
def test_variant_is_appended_to_item_unless_only_descriptive(
    write_sales, header, item_cells, expected_items
):
    lines = [f"date,units,{header}", *(f"{START_DATE},1,{cells}" for cells in item_cells)]
    totals = read_unit_totals(write_sales("\n".join(lines)))
    assert {item for _, item, _ in totals} == expected_items


def test_order_fields_are_forward_filled_from_first_line(write_sales):
    path = write_sales(
        "Order ID,date,store,status,item,units\n"
        f"1,{START_DATE},Quay,paid,pie,1\n"
        "1,,,,pie,2\n"
        f"2,{START_DATE},Quay,cancelled,pie,4\n"
        "2,,,,pie,8"
    )
    assert read_unit_totals(path) == {("Quay", "pie", START_DATE): 3}


def test_void_flag_is_not_forward_filled_if_lines_repeat_order_fields(write_sales):
    path = write_sales(
        f"Order ID,date,void,item,units\n1,{START_DATE},x,pie,1\n1,{START_DATE},,pie,2"
    )
    assert read_unit_totals(path) == {("", "pie", START_DATE): 2}
