"""The types of the Python API's arguments."""

import datetime
import os
from collections.abc import Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Protocol,
    TypeVar,
    runtime_checkable,
)


class DataFrame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""

    @property
    def columns(self) -> Any:
        """The column names."""


class LazyFrame(Protocol):
    """A Polars lazy frame."""

    def collect_schema(self) -> Any:
        """Return the names and types of the columns."""


class ForecastValue(Protocol):
    """A `Forecast`, passed in place of a table."""

    def paths(self) -> Any:
        """Return the sample paths of the forecast."""


@runtime_checkable
class Model(Protocol):
    """What `backtest` and `replay` need of your own model. They fit a copy of it.

    Frames are pandas frames if the sales were one, else Polars frames.
    """

    def fit(self, sales: Any, /) -> object:
        """Learn from `sales`: store, item, date, units, and the columns known in advance."""

    def predict(self, sales: Any, future: Any, /) -> Any:
        """Forecast the rows of `future`, in any table that `Forecast.from_table` reads.

        `sales` run up to the day before its first date, which may be later than at the fit.
        """


if TYPE_CHECKING:
    from polars import DataFrame as PolarsFrame

# A result has the type of frame that the sales had, and is otherwise a Polars frame.
Frame = TypeVar("Frame", bound=DataFrame, default="PolarsFrame")
OtherFrame = TypeVar("OtherFrame", bound=DataFrame, default="PolarsFrame")

type FilePath = str | os.PathLike[str]
type TableSource = FilePath | DataFrame | LazyFrame
type TableSources = TableSource | Sequence[TableSource]
type FileSources = (
    FilePath | LazyFrame | Sequence[TableSource]
)  # Sales that are not a single frame.
type DateLike = datetime.date | str
type Names = str | int | Sequence[str | int]
