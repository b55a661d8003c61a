"""Time a Store Sales submission on generated files of the competition's full size.

python benchmarks/store_sales.py [--threads 2] [other options of shelfcast forecast]
"""

import sys
import tempfile
from pathlib import Path

from measurement import measure_python_process, run_in_subprocess

lazy from shelfcast.generated import competitions

FORECAST_COMMAND = (
    "forecast train.csv --future test.csv --join stores.csv --join oil.csv "
    "--join holidays_events.csv --model tcn --look-back 120 --submission --out submission.csv"
)


def write_competition_files(directory: Path) -> None:
    """Write generated files in the layout of the Store Sales competition to `directory`."""
    competitions.store_sales(directory)


def main() -> None:
    """Forecast the generated competition, and print the time and peak memory."""
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        run_in_subprocess(write_competition_files, directory)
        python_arguments = ["-m", "shelfcast", *FORECAST_COMMAND.split(), *sys.argv[1:]]
        usage = measure_python_process(python_arguments, directory)
        row_count = len((directory / "submission.csv").read_text().splitlines()) - 1
    print(
        f"{row_count:,} rows in {usage.wall_seconds:.0f} s ({usage.cpu_seconds:.0f} s of CPU), "
        f"with a peak of {usage.peak_memory_gib:.2f} GiB"
    )


if __name__ == "__main__":
    main()
