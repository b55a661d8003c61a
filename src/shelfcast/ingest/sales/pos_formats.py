"""The export formats of POS systems and web shops, and their detection by header."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shelfcast.ingest.column_units import split_header_unit
from shelfcast.tables.keys import normalize_header


@dataclass(frozen=True, kw_only=True)
class PosExportFormat:
    """The headers of one system's export.

    A header may list alternatives: `a|b` selects the first that the table has. A trailing `|`
    makes a required header optional.

    Attributes:
        name: The system's name in messages.
        signature_headers: Headers that distinguish the format from other tables with the same
            `date`, `item` and `units` headers.
        price: The header of the unit price.
        line_total: The header of the amount for all units of a line.
        variant: The header of the variant. Each variant is a separate item.
        status_headers: Headers of columns that mark a line as voided, cancelled or refunded.
        order_id: The header of the order id, if only an order's first line has its status and
            store.
        item_line_filter: The value, by header, that distinguishes item lines from other lines.
        has_reversing_voids: True if a void is a second line that reverses the first.
        default_store: The store of lines that name none.
        category: The header of the item's category.
        date_format: The format to assume if the dates are ambiguous.
    """

    name: str
    signature_headers: tuple[str, ...]
    date: str
    item: str
    units: str
    store: str = ""
    price: str = ""
    line_total: str = ""
    variant: str = ""
    status_headers: tuple[str, ...] = ()
    order_id: str = ""
    item_line_filter: Mapping[str, str] = field(default_factory=dict)
    has_reversing_voids: bool = False
    default_store: str = ""
    category: str = "Category"
    date_format: str | None = None


POS_EXPORT_FORMATS = (
    PosExportFormat(
        name="Toast",
        signature_headers=("Void?|Voided|Void",),
        date="Order Date|Sent Date",
        item="Menu Item",
        units="Qty",
        store="Location",
        line_total="Net Price|Gross Price",
        status_headers=("Void?",),
        category="Menu Group",
        date_format="%m/%d/%Y",
    ),
    PosExportFormat(
        name="Square",
        signature_headers=("Price Point Name",),
        date="Date",
        item="Item",
        units="Qty",
        store="Location",
        line_total="Net Sales|Gross Sales",
        variant="Price Point Name",
        status_headers=("Event Type",),
    ),
    PosExportFormat(
        name="Loyverse",
        signature_headers=("Receipt type",),
        date="Date",
        item="Item|Item name",
        units="Quantity",
        store="Store",
        line_total="Net sales|Gross sales",
        variant="Variant",
        status_headers=("Receipt type", "Status"),
    ),
    PosExportFormat(
        name="Shopify",
        signature_headers=("Name",),
        date="Created at",
        item="Lineitem name",
        units="Lineitem quantity",
        store="Location",
        price="Lineitem price",
        status_headers=("Financial Status", "Cancelled at"),
        order_id="Name",
        default_store="Online",
    ),
    PosExportFormat(
        name="WooCommerce",
        signature_headers=("Order Status",),
        date="Order Date",
        item="Item Name|Product Name|Name",
        units="Quantity (- Refund)",
        price="Item Cost",
        variant="Product Variation",
        status_headers=("Order Status",),
        order_id="Order Number",
    ),
    PosExportFormat(
        name="WooCommerce",
        signature_headers=("Order Number", "Order Status", "Item Cost"),
        date="Order Date",
        item="Item Name|Product Name",
        units="Quantity",
        price="Item Cost",
        variant="Product Variation",
        status_headers=("Order Status",),
        order_id="Order Number",
    ),
    PosExportFormat(
        name="SumUp",
        signature_headers=("Price (Gross)",),
        date="Date",
        item="Description",
        units="Quantity",
        line_total="Price (Gross)",
        status_headers=("Type", "Transaction refunded"),
    ),
    PosExportFormat(
        name="Zettle",
        signature_headers=("Receipt number", "Variant", "Final price"),
        date="Date",
        item="Name",
        units="Quantity",
        line_total="Final price",
        variant="Variant",
    ),
    PosExportFormat(
        name="Clover",
        signature_headers=("Item Revenue",),
        date="Line Item Date",
        item="Item Name",
        units="Per Unit Quantity|",
        line_total="Item Total|Item Revenue",
        status_headers=("Refunded", "Exchanged", "Order Payment State"),
    ),
    PosExportFormat(
        name="Lightspeed Restaurant",
        signature_headers=("Identifier", "Type", "FinalPrice"),
        date="Date",
        item="Item",
        units="Qty",
        line_total="FinalPrice",
        status_headers=("Type",),
        has_reversing_voids=True,
        category="Group",
    ),
    PosExportFormat(
        name="Lightspeed Retail",
        signature_headers=("Line Type",),
        date="Date",
        item="Details",
        units="Quantity",
        store="Outlet",
        line_total="Total",
        status_headers=("Status",),
        order_id="Receipt Number",
        item_line_filter={"Line Type": "Sale Line"},
    ),
)
# POS systems give these names to the variant of an item that has only one.
DEFAULT_VARIANT_NAMES = ("regular", "default title")


def find_matching_header(alternatives: str, source_headers: Iterable[str]) -> str | None:
    """Return the one of `source_headers` that matches the first possible of `alternatives`.

    `alternatives` are separated by `|`. Headers are normalized for the comparison, and may end
    in a parenthesized unit such as a currency. Return None if none matches.
    """
    header_by_key = {
        normalize_header(split_header_unit(header)[0]): header
        for header in source_headers
        if header.endswith(")")
    }
    header_by_key |= {normalize_header(header): header for header in reversed(list(source_headers))}
    keys = map(normalize_header, alternatives.split("|"))
    return next((header_by_key[key] for key in keys if key in header_by_key), None)


def detect_pos_format(source_headers: list[str]) -> PosExportFormat | None:
    """Return the first format whose required headers are all in `source_headers`, or None."""
    for pos_format in POS_EXPORT_FORMATS:
        required_headers = (
            *pos_format.signature_headers,
            pos_format.date,
            pos_format.item,
            pos_format.units,
        )
        if all(
            alternatives.endswith("|") or find_matching_header(alternatives, source_headers)
            for alternatives in required_headers
        ):
            return pos_format
    return None
