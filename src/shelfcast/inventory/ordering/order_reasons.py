"""Polars expressions that write the `reason` column of the order table."""

import polars as pl

# The explanation of each value of `limited_by`.
LIMIT_REASONS = {
    "min_order": "Set by the minimum order.",
    "min_display": "Raised to fill the display.",
    "shelf_capacity": "Cut to what the shelf holds.",
    "kitchen": "Cut to what the kitchen can cook.",
    "batch_size": "Changed to make whole batches.",
    "override": "Set by the planner.",
    "approval": "As approved.",
    "probe": "The shelf has been empty, so a few are sent to see if it sells.",
}
# Quantities from this value on are shown without a decimal.
MIN_ROUNDED_QUANTITY = 20
# A smaller quantity would be shown as 0.
MIN_VISIBLE_QUANTITY = 0.05
# Less projected waste than this is not mentioned.
MIN_REPORTED_WASTE_UNITS = 0.5
# An order is explained as safety stock if the supply exceeds this multiple of the demand by a
# unit, and less than `MAX_SAFETY_STOCK_WASTE_FRACTION` of the order is expected to expire.
SAFETY_STOCK_DEMAND_MULTIPLE = 1.3
MAX_SAFETY_STOCK_WASTE_FRACTION = 0.15


def format_quantity_expression(quantity: pl.Expr) -> pl.Expr:
    """Return `quantity` as text, with at most one decimal, and with none if it is large."""
    is_large = quantity >= MIN_ROUNDED_QUANTITY
    rounded = pl.when(is_large).then(quantity.round(0)).otherwise(quantity.round(1))
    return rounded.cast(pl.String).str.strip_suffix(".0")


def build_reason_expression(period_unit: str) -> pl.Expr:
    """Return the reason for each line of the order table. `period_unit` is such as "day"."""
    covered_periods = _format_covered_periods(period_unit)
    scale_text = pl.when(pl.col("scale") != 1).then(
        pl.format("The planner scaled the forecast by {}.", "scale")
    )
    default_reason = _join_sentences(
        _describe_demand(covered_periods), _explain_quantity(), scale_text, pl.col("note")
    )
    is_unconstrained = pl.col("limited_by").is_null()
    reason = (
        pl.when(pl.col("unorderable_reason").is_not_null())
        .then(pl.format("Not ordered: {}.", "unorderable_reason"))
        .when(is_unconstrained & (pl.col("expiry_period") < pl.col("arrival_period")))
        .then(pl.lit("Not ordered: it would expire between cooking and delivery."))
        .when(is_unconstrained & pl.col("is_unavailable"))
        .then(pl.format("Not on sale for {}: {}.", covered_periods, "unavailability_reason"))
        .when(limited_by="stop")
        .then(_join_sentences(pl.lit("Not ordered: it is stopped."), pl.col("note")))
        .otherwise(default_reason)
    )
    return _join_sentences(reason, _describe_projected_waste(period_unit))


def _join_sentences(*sentences: pl.Expr) -> pl.Expr:
    return pl.concat_str(sentences, separator=" ", ignore_nulls=True)


def _format_covered_periods(period_unit: str) -> pl.Expr:
    if period_unit == "day":
        date_format, single_template, range_template = "%a", "{}", "{} to {}"
    else:
        date_format = "%-d %b"
        single_template = f"the {period_unit} of {{}}"
        range_template = f"the {period_unit}s of {{}} to {{}}"
    first_label = pl.col("delivery_date").dt.strftime(date_format)
    last_label = pl.col("covers_until").dt.strftime(date_format)
    return (
        pl.when(pl.col("last_covered_period") > pl.col("arrival_period"))
        .then(pl.format(range_template, first_label, last_label))
        .otherwise(pl.format(single_template, first_label))
    )


def _describe_demand(covered_periods: pl.Expr) -> pl.Expr:
    carryover_units = pl.col("carryover_units")
    carryover_text = (
        pl.when(carryover_units >= MIN_VISIBLE_QUANTITY)
        .then(pl.format("about {} will be left", format_quantity_expression(carryover_units)))
        .otherwise(pl.lit("nothing left"))
    )
    return pl.format(
        "Expect demand of {} for {}, and {} from before.",
        format_quantity_expression(pl.col("forecast_demand")),
        covered_periods,
        carryover_text,
    )


def _explain_quantity() -> pl.Expr:
    """Return the sentence that says what determined the size of the order."""
    units = pl.col("units")
    limit_text = pl.col("limited_by").replace_strict(
        LIMIT_REASONS, default=None, return_dtype=pl.String
    )
    supply = units + pl.col("carryover_units")
    has_surplus = supply - SAFETY_STOCK_DEMAND_MULTIPLE * pl.col("forecast_demand") >= 1
    outlasts_coverage = pl.col("expiry_period") > pl.col("last_covered_period")
    has_little_waste = pl.col("waste") < MAX_SAFETY_STOCK_WASTE_FRACTION * units
    safety_stock_text = pl.when(has_surplus & outlasts_coverage & has_little_waste).then(
        pl.lit("The rest guards against a busy spell, and keeps.")
    )
    optimum_text = (
        pl.when(pl.col("margin") <= 0)
        .then(pl.lit("At this price it earns nothing."))
        .when(units > 0)
        .then(pl.lit("More would cost more than it earns."))
        .when(pl.col("risk") == 0)
        .then(pl.lit("That is enough."))
        .otherwise(pl.lit("Sending any would cost more than it earns."))
    )
    return pl.coalesce(limit_text, safety_stock_text, optimum_text)


def _describe_projected_waste(period_unit: str) -> pl.Expr:
    """Return the sentence on the waste of the opening inventory, for a series' first line.

    The column `expected_waste` covers only the new order.
    """
    total_waste, first_period_waste = pl.col("total_waste"), pl.col("first_period_waste")
    in_transit_text = (
        pl.when(pl.col("incoming") > 0).then(pl.lit(" or on their way")).otherwise(pl.lit(""))
    )
    inventory_units = format_quantity_expression(pl.col("on_hand") + pl.col("incoming"))
    inventory_text = pl.format("{} on hand{}", inventory_units, in_transit_text)
    period_label = "tonight" if period_unit == "day" else f"this {period_unit}"
    first_period_units = format_quantity_expression(first_period_waste)
    timing_text = (
        pl.when(total_waste - first_period_waste < MIN_VISIBLE_QUANTITY)
        .then(pl.lit(period_label))
        .when(first_period_waste >= MIN_REPORTED_WASTE_UNITS)
        .then(pl.format(f"unsold, {{}} of them {period_label}", first_period_units))
        .when(total_waste - pl.col("waste_before_delivery") < MIN_VISIBLE_QUANTITY)
        .then(pl.lit("before this delivery"))
        .otherwise(pl.lit("unsold"))
    )
    text = pl.format(
        "Of the {}, about {} will expire {}.",
        inventory_text,
        format_quantity_expression(total_waste),
        timing_text,
    )
    is_first_line = pl.col("arrival_period") == pl.col("arrival_period").min().over("series")
    return pl.when(is_first_line & (total_waste >= MIN_REPORTED_WASTE_UNITS)).then(text)
