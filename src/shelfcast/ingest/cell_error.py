"""The `InputError` for one cell of an input table."""

from string.templatelib import Template
from typing import NamedTuple

from shelfcast.errors import ErrorCode, InputError


class CellLocation(NamedTuple):
    """A cell's source, row number and `header` as written, and the column that this matched."""

    source: str
    row: int
    header: str
    schema_column: str


class CellError(InputError):
    """An error in one cell. `column` is the header as the user wrote it.

    If the schema's name for the column differs, it is `schema_column`, and `location` shows both.

    >>> location = CellLocation("a.csv", 2, "Qty", "units")
    >>> error = CellError("invalid_value", "'x' is not a number.", location)
    >>> error.column, str(error)
    ('Qty', "a.csv, row 2, column Qty (units): 'x' is not a number.")
    """

    def __init__(
        self,
        code: ErrorCode,
        message: str | Template,
        location: CellLocation,
        hint: str | Template = "",
        option: str | None = None,
    ) -> None:
        is_alias = location.schema_column != location.header
        self.schema_column = location.schema_column if is_alias else None
        super().__init__(
            code,
            message,
            source=location.source,
            row=location.row,
            column=location.header.strip(),
            option=option,
            hint=hint,
        )

    @property
    def location(self) -> str:
        """The source, row and header, followed by `schema_column` in brackets if there is one."""
        if self.schema_column is None:
            return super().location
        return f"{super().location} ({self.schema_column})"
