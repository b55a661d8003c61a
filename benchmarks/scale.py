"""Time a command on generated retailers with many series, on one machine or on a cluster.

    python benchmarks/scale.py [--series 50000 500000] [--command plan] [--cluster local]

The sales are 90 days of 100 items in each store, in a Parquet file for every 100 stores. The two
memory figures are the peak of the largest single process, and the peak of the main process.
"""

import argparse
import secrets
import tempfile
from datetime import date, timedelta
from pathlib import Path

from measurement import (
    MAXRSS_UNITS_PER_GIB,
    compile_package_bytecode,
    measure_python_process,
    run_in_subprocess,
)
lazy import numpy as np
lazy import polars as pl

ITEM_COUNT = 100  # The items, and therefore the series, of each store.
STORES_PER_FILE = 100  # The sales are generated and written this many stores at a time.
DAY_COUNT = 90  # The length of the sales history.
PLANNING_DATE = date(2026, 10, 15)
# Demand is Poisson with a rate that is multiplied by a gamma variate of this shape and mean 1.
GAMMA_SHAPE = 9
PEAK_MEMORY_FILE_NAME = "peak"
# Runs the command line, and then writes the peak memory of the main process alone.
LAUNCHER_SCRIPT = f"""
import pathlib, resource, shelfcast.cli
assert shelfcast.cli.main() == 0
peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
pathlib.Path({PEAK_MEMORY_FILE_NAME!r}).write_text(str(peak_memory))
"""


def write_input_files(directory: Path, seed: int, series_count: int) -> None:
    """Write sales/*.parquet and products.csv for `series_count` series to `directory`."""
    rng = np.random.default_rng(seed)
    item_names = pl.Series("item", [f"item {index}" for index in range(ITEM_COUNT)])
    item_levels = rng.lognormal(0.5, 0.8, ITEM_COUNT)
    weekday_factors = rng.lognormal(0, 0.2, 7)
    first_date, last_date = PLANNING_DATE - timedelta(DAY_COUNT), PLANNING_DATE - timedelta(1)
    dates = pl.date_range(first_date, last_date, eager=True).alias("date")
    total_store_count = series_count // ITEM_COUNT
    (directory / "sales").mkdir()
    for first_store in range(0, total_store_count, STORES_PER_FILE):
        store_count = min(STORES_PER_FILE, total_store_count - first_store)
        shape = (store_count, ITEM_COUNT, DAY_COUNT)
        store_indices, item_indices, day_indices = np.indices(shape).reshape(3, -1)
        series_factors = rng.lognormal(0, 0.5, (store_count, ITEM_COUNT))
        mean_demand = (
            series_factors[store_indices, item_indices]
            * item_levels[item_indices]
            * weekday_factors[day_indices % 7]
        )
        noise = rng.gamma(GAMMA_SHAPE, 1 / GAMMA_SHAPE, len(mean_demand))
        sales = pl.DataFrame(
            [
                pl.Series("store", first_store + store_indices).cast(pl.String),
                item_names.gather(item_indices),
                dates.gather(day_indices),
                pl.Series("units", rng.poisson(mean_demand * noise)),
            ]
        )
        sales.write_parquet(directory / "sales" / f"{first_store}.parquet")
    shelf_lives = rng.integers(2, 7, ITEM_COUNT)
    costs = rng.uniform(3, 6, ITEM_COUNT).round(2)
    products = pl.DataFrame(item_names).with_columns(shelf_life=shelf_lives, price=10, cost=costs)
    products.write_csv(directory / "products.csv")


def build_python_arguments(command: str, cluster: str | None) -> list[str]:
    """Return the interpreter's arguments that run `command`, on `cluster` if it is given."""
    output_path = "plan" if command == "plan" else "out.parquet"
    flags = ["--products=products.csv", f"--out={output_path}", "--quiet"]
    if cluster:
        flags.append(f"--cluster={cluster}")
    return ["-c", LAUNCHER_SCRIPT, command, "sales", *flags]


def main() -> None:
    """Print the time and peak memory of the command for each number of series."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", nargs="+", type=int, default=[50_000, 500_000])
    parser.add_argument("--command", choices=["plan", "order", "forecast"], default="plan")
    parser.add_argument("--cluster")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    python_arguments = build_python_arguments(arguments.command, arguments.cluster)
    print(f"Seed {arguments.seed}.\n    series seconds    GiB  started")
    compile_package_bytecode()
    with tempfile.TemporaryDirectory() as temp_directory:
        numba_cache_directory = Path(temp_directory, "cache")
        for run_index, series_count in enumerate([ITEM_COUNT, *arguments.series]):
            directory = Path(temp_directory, str(run_index))
            directory.mkdir()
            run_in_subprocess(write_input_files, directory, arguments.seed, series_count)
            usage = measure_python_process(python_arguments, directory, numba_cache_directory)
            if run_index == 0:
                continue  # The first run, of one store, only fills the Numba cache.
            main_peak_memory = int((directory / PEAK_MEMORY_FILE_NAME).read_text())
            print(
                f"{series_count:10,}{usage.wall_seconds:8.1f}{usage.peak_memory_gib:7.2f}"
                f"{main_peak_memory / MAXRSS_UNITS_PER_GIB:9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
