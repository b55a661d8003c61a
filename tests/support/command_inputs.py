"""Options and input files for quick runs of the commands."""

from support.factories import make_poisson_sales, make_products
from support.file_formats import write_input_file

# Both select the fastest model, for tests in which the forecast's accuracy does not matter.
NAIVE_MODEL_FLAGS = ("--model", "seasonal-naive")
NAIVE_MODEL_OPTIONS = {"model": "seasonal-naive", "quiet": True, "threads": 1}


def write_sales_file(path, rng, levels, day_count=60, store="high street"):
    """Write the result of `make_poisson_sales` as CSV, and return `path`."""
    return write_input_file(path, make_poisson_sales(rng, levels, day_count, store).write_csv())


def write_products_file(path, *items, **columns):
    """Write the result of `make_products` as CSV, and return `path`."""
    return write_input_file(path, make_products(*items, **columns).write_csv())


def read_directory_contents(directory):
    """Return the bytes of each file under `directory`, by its relative path."""
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }
