"""Time the demo's plan as a separate process, without a journal and with journals of several ages.

    python benchmarks/journal.py [--ages 30 365 570] [--runs 3]

For each day of its age, a generated journal holds a plan whose lines are the retailer's deliveries,
copies of a real plan's orders and forecast, and three counts and three waste reports per store.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import polars as pl
from measurement import measure_seconds

from shelfcast.config.journal import JOURNAL_FILE_NAME
from shelfcast.journal import plan_repository
from shelfcast.journal.repository import EntryHeader, open_journal
from shelfcast.synthetic.input_files import RETAILER_SETTINGS_FILENAME, generate_retailer_files
from shelfcast.synthetic.retailer import SYNTHETIC_PLANNING_DATE
from shelfcast.tables.keys import SERIES_KEYS

# The output directory of the real plan whose tables are copied into each generated one.
TEMPLATE_DIRECTORY_NAME = "template"
PLAN_TABLE_NAMES = ("orders", "forecast", "ahead")
REPORTED_ITEMS_PER_STORE = 3


def write_retailer_files(directory: Path) -> None:
    """Write the demo's input files, with settings that take the deliveries from a journal."""
    for name, content in generate_retailer_files().items():
        (directory / name).write_bytes(content)
    settings_path = directory / RETAILER_SETTINGS_FILENAME
    settings_path.write_text(settings_path.read_text().replace('sent = ["deliveries.csv"]\n', ""))


def measure_plan(directory: Path, output_directory: Path) -> float:
    """Run `plan` on the retailer in `directory`, and return its wall time in seconds."""
    flags = ["--settings", RETAILER_SETTINGS_FILENAME, "--out", str(output_directory), "--quiet"]
    command = [sys.executable, "-m", "shelfcast", "plan", *flags]
    return measure_seconds(subprocess.run, command, cwd=directory, check=True)


def generate_journal(directory: Path, journal_path: Path, age_days: int) -> None:
    """Write a journal with entries for each of the `age_days` days before the planning date."""
    deliveries = pl.read_csv(
        directory / "deliveries.csv",
        schema_overrides=dict.fromkeys(SERIES_KEYS, pl.String),
        try_parse_dates=True,
    )
    deliveries = deliveries.rename({"delivery_date": "day"})
    deliveries = deliveries.with_columns(written="units", suggested="units")
    with open_journal(directory / TEMPLATE_DIRECTORY_NAME / JOURNAL_FILE_NAME) as template_journal:
        entry_ids = plan_repository.list_effective_plans(template_journal)["entry"]
        tables = {name: template_journal.read_table(name, entry_ids) for name in PLAN_TABLE_NAMES}
    with open_journal(journal_path, writable=True) as journal:
        journal.add_known_ids({key: deliveries[key].unique() for key in SERIES_KEYS})
        for days_ago in range(age_days, 0, -1):
            planning_date = SYNTHETIC_PLANNING_DATE - timedelta(days_ago)
            order_lines = deliveries.filter(day=planning_date + timedelta(1))
            plan_repository.add_plan(journal, planning_date, order_lines, tables)
            for store_lines in order_lines.partition_by("store"):
                lines = store_lines.head(REPORTED_ITEMS_PER_STORE)
                lines = lines.select(*SERIES_KEYS, "day", "units")
                count_lines = lines.with_columns(kind=pl.lit("count"), moment=pl.lit("after"))
                waste_lines = lines.with_columns(kind=pl.lit("waste"), units=0)
                journal.add_entry(EntryHeader("count", planning_date), lines=count_lines)
                journal.add_entry(EntryHeader("waste", planning_date), lines=waste_lines)


def measure_plan_with_journal(directory: Path, journal_path: Path | None) -> float:
    """Return the seconds of a plan whose output directory holds only a copy of `journal_path`."""
    output_directory = directory / "out"
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    if journal_path is not None:
        shutil.copy(journal_path, output_directory / JOURNAL_FILE_NAME)
    return measure_plan(directory, output_directory)


def main() -> None:
    """Print the time of a plan with a journal of each age."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ages", nargs="+", type=int, default=[30, 365, 570])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        write_retailer_files(directory)
        measure_plan(directory, directory / TEMPLATE_DIRECTORY_NAME)  # This also fills the caches.
        journal_paths = {age: directory / f"{age}.db" for age in arguments.ages}
        for age, journal_path in journal_paths.items():
            generate_journal(directory, journal_path, age)
        durations_by_age: dict[int, list[float]] = {age: [] for age in (0, *arguments.ages)}
        for _ in range(arguments.runs):
            for age, durations in durations_by_age.items():
                durations.append(measure_plan_with_journal(directory, journal_paths.get(age)))
        baseline_seconds = statistics.median(durations_by_age[0])
        for age, durations in durations_by_age.items():
            size_mb = journal_paths[age].stat().st_size / 1e6 if age else 0
            median_seconds = statistics.median(durations)
            ratio = median_seconds / baseline_seconds
            print(f"{age:4} days  {median_seconds:5.2f} s  {ratio:4.2f}×  {size_mb:4.0f} MB")


if __name__ == "__main__":
    main()
