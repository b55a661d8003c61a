"""Synthetic exports in the formats of POS systems and web shops."""

# After voids, refunds and cancellations, each export holds 3 pies sold at 4.00 on 2024-03-05.
EXPORT_LINES_BY_POS = {
    "Toast": (
        "Location,Order #,Sent Date,Order Date,Item Id,SKU,Menu Item,Net Price,Qty,Void?",
        "Quay,1,,3/5/24 7:05 PM,7E+17,,Pie,12.00,3,False",
        "Quay,2,,3/5/24 7:06 PM,7E+17,,Pie,8.00,2,True",
    ),
    "Square": (
        "Date,Time,Item,Qty,Price Point Name,SKU,Net Sales,Event Type,Location,Count",
        "2024-03-05,12:00:00,Pie,4,Regular,P1,$16.00,Payment,Quay,4",
        "2024-03-05,12:01:00,Pie,-1,Regular,P1,-$4.00,Refund,Quay,-1",
        "2024-03-05,12:02:00,Pie (Voided),2,Large,P2,$0.00,Payment,Quay,2",
    ),
    "Loyverse": (
        "Date,Receipt number,Receipt type,SKU,Item,Variant,Quantity,Net sales,Store,Status",
        "05.03.2024 10:00,1-1,Sale,1,Pie,,4,16,Quay,Closed",
        "05.03.2024 10:01,1-2,Refund,1,Pie,,1,-4,Quay,Closed",
        "05.03.2024 10:02,1-3,Refund,1,Pie,,-2,-8,Quay,Cancelled",
        "05.03.2024 10:03,1-4,Sale,1,Pie,,5,20,Quay,Cancelled",
    ),
    "Shopify": (
        "Name,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,"
        "Notes,Cancelled at,Refunded Amount,Location",
        '#1,partially_refunded,2024-03-05 09:15:00 +0100,2,Pie,4,"Ring\ntwice",,1.50,Quay',
        "#1,,2024-03-05 09:15:00 +0100,1,Pie,4,,,,",
        "#2,paid,2024-03-05 10:00:00 +0100,1,Pie,4,,2024-03-05 11:00:00 +0100,0,Quay",
        "#2,,2024-03-05 10:00:00 +0100,7,Pie,4,,,,",
        "#3,refunded,2024-03-05 10:30:00 +0100,1,Pie,4,,,4,",
    ),
    "WooCommerce": (
        "Order Number,Order Status,Order Date,SKU,Item Name,Quantity (- Refund),Item Cost",
        "1,Completed,2024-03-05 09:15,P1,Pie,3,4",
        "2,Failed,2024-03-05 09:16,P1,Pie,1,4",
    ),
    "SumUp": (
        "Date,Type,Quantity,Description,Price (Gross),Price (Net),Transaction refunded",
        "05.03.24,Sales,4,Pie ,16.00,14.00,",
        "05.03.24,Refund,1,Pie ,-4.00,-3.50,",
    ),
    "Zettle": (
        "Date,Receipt number,Name,Variant,Quantity,Price (GBP),Final price (GBP),SKU",
        "2024-03-05,1,Pie,,3,4.50,12,",
    ),
    "Clover": (
        "Line Item Date,Item ID,Item Name,Per Unit Quantity,Item Revenue,Refunded,Exchanged",
        *["05-Mar-2024 10:15 AM EST,X1,Pie,,4.00,false,false"] * 3,
        "05-Mar-2024 10:16 AM EST,X1,Pie,,4.00,true,false",
    ),
    "Lightspeed Restaurant": (
        "Identifier,Date,Type,Qty,FinalPrice,SKU,Item",
        "S1,05.03.24 10:00,SALE,4,16,7,Pie",
        "S2,05.03.24 10:05,VOID,-1,-4,7,Pie",
    ),
    "Lightspeed Retail": (
        "Date,Receipt Number,Line Type,Quantity,Total,Details,Status,Sku",
        "2024-03-05 10:00,1,Sale,3,12,3 X Pie,CLOSED,",
        "2024-03-05 10:00,1,Sale Line,3,12,Pie,,7",
        "2024-03-05 10:00,1,Payment,,,Cash,,",
        "2024-03-05 10:09,2,Sale,1,4,1 X Pie,VOIDED,",
        "2024-03-05 10:09,2,Sale Line,1,4,Pie,,7",
    ),
}


def format_pos_export(pos_name, *extra_lines):
    """Return the CSV text of the export of `pos_name`, followed by `extra_lines`."""
    return "\n".join([*EXPORT_LINES_BY_POS[pos_name], *extra_lines])
