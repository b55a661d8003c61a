"""Orders from a forecast and an inventory estimate that are in memory."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Generic

from shelfcast.api.forecast import Forecast
from shelfcast.api.selection import build_id_mask
from shelfcast.api.stock import Stock
from shelfcast.config.argument_types import Frame
from shelfcast.config.loader import parse_options
from shelfcast.errors import InputError
from shelfcast.formatting import format_count
from shelfcast.pipeline.diagnostics import Outcome
from shelfcast.pipeline.session import SelectedOrders
from shelfcast.reports.notebook import render_result_html
from shelfcast.run_log import RunLog
from shelfcast.runtime.blas import limit_blas_threads


@dataclass(frozen=True, eq=False, repr=False)
class Orders(Generic[Frame]):
    """The orders of one planning date. `choose_orders` returns them."""

    stock: Stock[Frame]
    selection: SelectedOrders
    warnings: list[str]

    def table(self) -> Frame:
        """Return the order lines of the requested stores, as `order` returns them."""
        return self.stock.data.session.context.frame_converter(self.selection.build_table())

    def outcome(
        self,
        units: float,
        *,
        store: str | int | None = None,
        item: str | int | None = None,
        delivery_date: date | str | None = None,
    ) -> Outcome:
        """Return the expected outcome if one line had `units`, with all other lines unchanged.

        The line is that of `store` and `item` on `delivery_date`, by default their first.
        """
        lines = self.selection.order_lines
        for key, requested_id in {"store": store, "item": item}.items():
            if requested_id is not None:
                lines = lines.filter(build_id_mask(lines, key, requested_id, "The order"))
        if lines["series"].n_unique() != 1:
            raise InputError(
                "invalid_argument",
                "The arguments do not select exactly one store and item.",
                hint="Pass `store` and `item`.",
            )
        parsed_date = parse_options({"today": delivery_date}).get("today")
        (outcome,) = self.selection.diagnostics.evaluate_quantities(
            lines["store"][0], lines["item"][0], [units], parsed_date
        )
        return outcome

    def __repr__(self) -> str:
        firm_units = self.selection.order_lines.filter("firm")["units"].sum()
        return f"Orders of {format_count(firm_units, 'unit')} on {self.stock.data.today}"

    def _repr_html_(self) -> str:
        return render_result_html(repr(self), {"lines": self.table(), "warnings": self.warnings})


def choose_orders(forecast: Forecast[Any], stock: Stock[Frame]) -> Orders[Frame]:
    """Return the orders that `order` would give for the stores of `stock`, from `forecast`."""
    if not (isinstance(forecast, Forecast) and isinstance(stock, Stock)):
        raise InputError(
            "invalid_argument",
            "choose_orders takes a Forecast, from predict or Forecast.from_table, and then what "
            "estimate_stock returned.",
        )
    log = RunLog()
    with limit_blas_threads():
        selection = stock.data.session.choose_orders(forecast, stock.estimate, log)
    return Orders(stock, selection, log.warnings)
