"""A chain's tables, read once for all later steps."""

from dataclasses import dataclass
from datetime import date
from typing import Generic, Unpack

from shelfcast.config.argument_types import FileSources, Frame, TableSource
from shelfcast.config.keywords import PlanOptions
from shelfcast.config.signatures import expand_option_signature
from shelfcast.formatting import format_count
from shelfcast.pipeline.context import create_context
from shelfcast.reports.notebook import render_result_html
from shelfcast.runtime.blas import limit_blas_threads
lazy from shelfcast.pipeline.session import PlanningSession

# A dataclass evaluates its annotations, but not an alias, so this keeps the import lazy.
type _LazySession = PlanningSession


@dataclass(frozen=True, eq=False, repr=False)
class Data(Generic[Frame]):
    """A chain's tables, validated and laid out for one planning date. `read` returns it."""

    session: _LazySession

    @property
    def today(self) -> date:
        """The planning date."""
        return self.session.planning_date

    @property
    def warnings(self) -> list[str]:
        """The warnings that have been logged about this data."""
        return self.session.context.log.warnings

    def __repr__(self) -> str:
        series_count = self.session.initial_state.prepared.panel_index.series_count
        return f"Data of {format_count(series_count, 'series', 'series')}, for {self.today}"

    def _repr_html_(self) -> str:
        facts = self.session.context.log.facts
        return render_result_html(repr(self), {"facts": facts, "warnings": self.warnings})


@expand_option_signature
def read(
    sales: Frame | FileSources | None = None,
    products: TableSource | None = None,
    **options: Unpack[PlanOptions],
) -> Data[Frame]:
    """Return `sales`, `products` and the other tables as `plan` reads them, for the later steps.

    Nothing is fitted, and nothing is written.
    """
    context = create_context("plan", {"sales": sales, "products": products, **options})
    with limit_blas_threads():
        return Data(PlanningSession(context.with_settings(cluster=None)))
