"""Word an `InputError` for the command line, where an option is a flag."""

from shelfcast.config.settings import format_flag
from shelfcast.errors import CommandName, InputError, Reference


def format_error(error: InputError) -> str:
    """Return the line that the command prints for `error`."""
    return f"shelfcast: {error.format_text(format_reference)}"


def format_reference(reference: Reference) -> str:
    """Return `reference` as it is typed in a terminal.

    >>> from shelfcast.errors import OptionName
    >>> format_reference(OptionName("start", "2025-03-01")), format_reference(CommandName("fit"))
    ('--from 2025-03-01', 'shelfcast fit')
    >>> print(format_reference(OptionName("void", "Order status=V")))
    --void "Order status=V"
    """
    if isinstance(reference, CommandName):
        return f"shelfcast {reference.name}"
    flag = format_flag(reference.name)
    if reference.value is None or reference.value is True:
        return flag
    value = str(reference.value)
    return f'{flag} "{value}"' if " " in value else f"{flag} {value}"
