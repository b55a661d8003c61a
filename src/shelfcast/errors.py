"""The error for input that a user can correct, and the vocabulary that interfaces word it with.

An `InputError` names options and commands symbolically, with `OptionName` and `CommandName` in a
template string. The command line renders an option as a flag, Python as a keyword, and the web app
as one of its settings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any, Literal

type ErrorCode = Literal[
    "invalid_option",
    "missing_option",
    "unknown_option",
    "conflicting_options",
    "invalid_argument",
    "unreadable_source",
    "invalid_format",
    "missing_column",
    "ambiguous_column",
    "invalid_value",
    "ambiguous_value",
    "conflicting_rows",
    "unknown_id",
    "insufficient_data",
    "date_out_of_range",
    "limit_exceeded",
    "invalid_output",
    "write_failed",
    "incompatible_model",
    "incompatible_forecast",
    "incompatible_version",
    "corrupt_file",
    "invalid_state",
    "resource_busy",
    "missing_dependency",
    "cluster_failure",
    "timeout",
    "not_found",
    "authentication_failed",
    "forbidden",
    "edit_conflict",
    "too_many_requests",
]


@dataclass(frozen=True)
class OptionName:
    """A reference to the option `name`, spelled as its Python keyword, with an optional value."""

    name: str
    value: object = None

    def __str__(self) -> str:
        """Return the reference as Python code.

        >>> str(OptionName("fill_rate")), str(OptionName("by", "store"))
        ('`fill_rate`', "`by='store'`")
        """
        if self.value is None:
            return f"`{self.name}`"
        value = self.value if isinstance(self.value, bool | int | float) else str(self.value)
        return f"`{self.name}={value!r}`"


@dataclass(frozen=True)
class CommandName:
    """A reference to the command `name`, which is also a function of the package."""

    name: str

    def __str__(self) -> str:
        return f"`shelfcast.{self.name}()`"


type Reference = OptionName | CommandName
type ReferenceFormatter = Callable[[Reference], str]
type MessageParts = tuple[str | Reference, ...]


class InputError(ValueError):
    """Input that the user can correct. Any other exception is a defect in shelfcast.

    `code` classifies the error. `source`, `row` and `column` locate it in a table, and `option`
    names the option at fault; each is None if it does not apply. `message` states the cause and
    `hint` the remedy. `str(error)` words both for a Python caller.

    >>> error = InputError(
    ...     "invalid_option",
    ...     t"{OptionName('fill_rate')} is {95}, but must be below 1.",
    ...     option="fill_rate",
    ...     hint="For 95%, write 0.95.",
    ... )
    >>> str(error)
    '`fill_rate` is 95, but must be below 1. For 95%, write 0.95.'
    >>> str(InputError("invalid_value", "'x' is not a number.", source="a.csv", row=2, column="b"))
    "a.csv, row 2, column b: 'x' is not a number."
    """

    def __init__(
        self,
        code: ErrorCode,
        message: str | Template,
        *,
        source: object = None,
        row: int | None = None,
        column: str | None = None,
        option: str | None = None,
        hint: str | Template = "",
    ) -> None:
        self.code = code
        self.source = None if source is None else str(source)
        self.row = row
        self.column = column
        self.option = option
        self.message_parts = _split_template(message)
        self.hint_parts = _split_template(hint)
        super().__init__(self.format_text())

    def __reduce__(self) -> tuple[Any, ...]:
        """Keep the fields when the error is raised in a worker process."""
        return _restore_error, (type(self), self.args), vars(self)

    @property
    def message(self) -> str:
        """The cause, worded for a Python caller."""
        return format_parts(self.message_parts, str)

    @property
    def hint(self) -> str:
        """The remedy, worded for a Python caller. It is empty if there is none."""
        return format_parts(self.hint_parts, str)

    @property
    def location(self) -> str:
        """The source, row and column that are set, as in `sales.csv, row 2, column units`."""
        parts = []
        if self.source is not None:
            parts.append(self.source)
        if self.row is not None:
            parts.append(f"row {self.row}")
        if self.column is not None:
            parts.append(f"column {self.column}")
        return ", ".join(parts)

    def format_text(
        self, format_reference: ReferenceFormatter = str, *, with_hint: bool = True
    ) -> str:
        """Return `LOCATION: MESSAGE HINT`, with references rendered by `format_reference`."""
        text = format_parts(self.message_parts, format_reference)
        if self.location:
            text = f"{self.location}: {text}"
        if with_hint and self.hint_parts:
            text = f"{text} {format_parts(self.hint_parts, format_reference)}"
        return text


def format_parts(parts: MessageParts, format_reference: ReferenceFormatter) -> str:
    """Return `parts` as one string, with each reference rendered by `format_reference`."""
    return "".join(part if isinstance(part, str) else format_reference(part) for part in parts)


def _split_template(text: str | Template) -> MessageParts:
    """Format the interpolations of `text`, except its references. Templates may be nested."""
    if isinstance(text, str):
        return (text,) if text else ()
    parts: list[str | Reference] = []
    for part in text:
        if isinstance(part, str):
            parts.append(part)
        elif isinstance(part.value, OptionName | CommandName):
            parts.append(part.value)
        elif isinstance(part.value, Template):
            parts.extend(_split_template(part.value))
        else:
            parts.append(format(convert(part.value, part.conversion), part.format_spec))
    return tuple(parts)


def _restore_error(error_class: type[InputError], args: tuple[Any, ...]) -> InputError:
    return error_class.__new__(error_class, *args)
