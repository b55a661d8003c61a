"""Time the ingestion of a large generated CSV file, beside `polars.read_csv`.

    python benchmarks/reading.py [ROWS]

shelfcast's time includes all of its validation, and the digest for the run record.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from shelfcast.pipeline.context import create_context
from shelfcast.pipeline.inputs import load_inputs

DEFAULT_ROW_COUNT = 5_000_000  # The rows of each generated file, unless an argument is given.
REPEAT_COUNT = 7  # The number of times that each reader is timed on each file.
FIRST_DATE = np.datetime64("2022-01-01")
# The dimensions of the generated sales.
STORE_COUNT = 50
ITEM_COUNT = 100
POS_LINES_PER_DAY = 20_000


def generate_daily_sales(row_count: int, item_prefix: str) -> pl.DataFrame:
    """Return one row for each date, store and item."""
    row_indices = np.arange(row_count)
    store_numbers = pl.Series(row_indices // ITEM_COUNT % STORE_COUNT)
    return pl.DataFrame(
        {
            "date": FIRST_DATE + row_indices // (STORE_COUNT * ITEM_COUNT),
            "store": store_numbers.cast(pl.String).str.zfill(4),
            "item": f"{item_prefix} " + pl.Series(row_indices % ITEM_COUNT).cast(pl.String),
            "units": np.random.default_rng(0).poisson(3, row_count),
        }
    )


def generate_pos_lines(row_count: int) -> pl.DataFrame:
    """Return transaction lines with repeated keys, which the reader searches for duplicates."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "date": FIRST_DATE + np.arange(row_count) // POS_LINES_PER_DAY,
            "store": rng.integers(0, STORE_COUNT, row_count),
            "item": rng.zipf(1.3, row_count) % ITEM_COUNT,
            "units": rng.choice([1, 1, 1, 2], row_count),
        }
    )


def read_with_polars(path: Path) -> None:
    """Parse the CSV file at `path` with Polars alone, as the baseline."""
    pl.read_csv(path, try_parse_dates=True)


def read_with_shelfcast(path: Path) -> None:
    """Load the sales at `path` as the command `forecast` does."""
    # The digest is computed only for a run that has an output. Nothing is written.
    arguments = {"sales": path, "out": path.with_name("out.csv"), "quiet": True}
    with create_context("forecast", arguments) as context:
        load_inputs(context)


def measure_reader(read_file: Callable[[Path], None], path: Path) -> tuple[float, float]:
    """Return the wall seconds and the CPU seconds of one call of `read_file`."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    read_file(path)
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def compare_readers(label: str, path: Path) -> None:
    """Print the median times of both readers, which take turns so that they share any noise."""
    readers = (read_with_polars, read_with_shelfcast)
    samples = [[measure_reader(reader, path) for reader in readers] for _ in range(REPEAT_COUNT)]
    polars_medians, shelfcast_medians = np.median(samples, axis=0)
    for clock, polars_seconds, shelfcast_seconds in zip(
        ("wall", "CPU"), polars_medians, shelfcast_medians, strict=True
    ):
        print(
            f"{label}, {clock}: Polars {polars_seconds:.2f} s, "
            f"shelfcast {shelfcast_seconds:.2f} s, {shelfcast_seconds / polars_seconds:.2f}×"
        )


def main() -> None:
    """Generate each kind of sales file, and print the time that each reader takes."""
    row_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_ROW_COUNT
    generator_by_label = {
        "ASCII": partial(generate_daily_sales, item_prefix="kit"),
        "UTF-8 with accents": partial(generate_daily_sales, item_prefix="crème"),
        "POS lines": generate_pos_lines,
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sales.csv")
        for label, generate_sales in generator_by_label.items():
            generate_sales(row_count).write_csv(path)
            compare_readers(label, path)


if __name__ == "__main__":
    main()
