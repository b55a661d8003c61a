"""Write synthetic sales in the file layouts of three public competitions."""

from pathlib import Path

from shelfcast.synthetic.competitions import (
    write_revenue_file,
    write_store_item_files,
    write_store_sales_files,
)

__all__ = ["revenue", "store_item", "store_sales"]


def store_sales(folder: Path, stores: int = 54, families: int = 33, days: int = 1684) -> None:
    """Write `days` days of sales for `stores` stores and `families` product families to `folder`.

    The files are train.csv, test.csv (16 more days), stores.csv, oil.csv and holidays_events.csv.
    """
    write_store_sales_files(folder, stores, families, days)


def store_item(folder: Path, stores: int = 10, items: int = 50, days: int = 1826) -> None:
    """Write `days` days of sales for `stores` stores and `items` items to `folder`.

    The files are train.csv and test.csv (90 more days).
    """
    write_store_item_files(folder, stores, items, days)


def revenue(folder: Path, shops: int = 5, items: int = 40, days: int = 1034) -> None:
    """Write `days` days of sales for `shops` stores and `items` items to `folder`.

    The file is sales_train.csv, which has prices and returns, and no row for a day without a sale.
    """
    write_revenue_file(folder, shops, items, days)
