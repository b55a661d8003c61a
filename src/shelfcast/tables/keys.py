"""The key columns of a series, and the normalized forms by which headers and ids are compared."""

import re
from functools import lru_cache

SERIES_KEYS = ("store", "item")

# The name of a user-defined column is its header after this prefix, so that it cannot collide with
# a column of shelfcast's.
USER_COLUMN_PREFIX = "+"
# Other headers of the price column. A user may also name the price covariate by them.
PRICE_ALIASES = ("item_price", "unit_price", "sell_price", "selling_price")


@lru_cache(2**12)
def normalize_header(header: str) -> str:
    """Return `header` case-folded, without whitespace and separator characters.

    >>> normalize_header(" Sale_Date ")
    'saledate'
    """
    return re.sub(r"[\s_.:*\-\ufeff\u200b]+", "", header).casefold()


@lru_cache(2**17)  # Each of many sales files repeats the same ids.
def normalize_id(raw_id: str) -> str:
    """Return `raw_id` without what a spreadsheet or a typist may change.

    That is its case, whitespace, a leading apostrophe, leading zeros and a trailing `.0`.

    >>> normalize_id("007.0"), normalize_id("North  End")
    ('7', 'northend')
    """
    compact_id = re.sub(r"(?<=\d)\.0+$|\s+", "", raw_id)
    return re.sub(r"^'?0*(?=.)", "", compact_id).casefold()
