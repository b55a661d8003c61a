"""Format counts and lists for messages."""

from collections.abc import Iterable
from typing import SupportsFloat

# A longer item of a list is truncated, so that one cell cannot flood a message.
MAX_ITEM_CHARACTERS = 80


def format_truncated_list(items: Iterable[object], max_items: int = 6) -> str:
    """Return the first `max_items` of `items`, comma-separated, and the count of the rest.

    >>> format_truncated_list("abcd", max_items=2)
    'a, b and 2 more'
    """
    texts = [_truncate_text(str(item)) for item in items]
    listed = ", ".join(texts[:max_items])
    if len(texts) > max_items:
        return f"{listed} and {len(texts) - max_items:,} more"
    return listed


def format_count(number: SupportsFloat, noun: str, plural: str = "") -> str:
    """Return `number`, to one decimal, with `noun` or its `plural` (default: `noun` + "s").

    >>> format_count(1, "store"), format_count(1200, "delivery", "deliveries")
    ('1 store', '1,200 deliveries')
    """
    formatted_number = f"{float(number):,.1f}".removesuffix(".0")
    if formatted_number == "1":
        return f"1 {noun}"
    return f"{formatted_number} {plural or noun + 's'}"


def _truncate_text(text: str) -> str:
    if len(text) <= MAX_ITEM_CHARACTERS:
        return text
    return f"{text[: MAX_ITEM_CHARACTERS - 3]}..."
