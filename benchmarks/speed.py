"""Time each command and its Python function, as separate processes, on generated retailers.

    python benchmarks/speed.py [--sizes small usual] [--commands plan replay] [--runs 3]

The first run has an empty Numba cache, as after an install, and is shown beside the second.
`library` times each step of the Python API within one process. With `--busy 6`, six other processes
compete for the CPU, and each command's default thread count is compared with `--threads 1`.
"""

import argparse
import csv
import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from measurement import (
    ProcessUsage,
    compile_package_bytecode,
    measure_python_process,
    run_in_subprocess,
)

from shelfcast.config.settings import format_flag
lazy from shelfcast.synthetic.input_files import generate_retailer_files


class RetailerSize(NamedTuple):
    """The dimensions of a generated retailer's sales history."""

    store_count: int
    day_count: int


RETAILER_SIZES = {
    "small": RetailerSize(5, 180),
    "usual": RetailerSize(47, 578),
    "large": RetailerSize(470, 578),
}
OPTIONS_BY_COMMAND: dict[str, dict[str, str]] = {
    "check": {},
    "forecast": {"out": "forecast.csv"},
    "order": {"out": "order.csv"},
    "plan": {"out": "plan"},
    "replay": {"out": "replay", "start": "2026-07-17"},  # The last 90 days.
    "schedule": {"out": "schedule"},
    "backtest": {"out": "backtest", "windows": "4"},
    "explore": {"out": "explore"},
    "explain": {"out": "explain"},
    "fit": {"out": "chain.model"},
    "review": {"out": "review", "journal": "plan/journal.db"},
    "record": {"journal": "plan/journal.db"},
    "tune": {"out": "tuned.toml", "trials": "3"},
    "user": {},
}
COUNT_FILE_NAME = "count.csv"
POSITIONAL_ARGUMENTS_BY_COMMAND = {"record": ["count", COUNT_FILE_NAME], "user": [".", "planner"]}
# These read the journal that `plan` writes.
COMMANDS_NEEDING_JOURNAL = ("review", "record", "library")
STEPS_SCRIPT_PATH = Path(__file__).with_name("steps.py").resolve()


@dataclass(frozen=True)
class CommandRunner:
    """Runs commands on the retailer whose files are in `data_directory`."""

    data_directory: Path
    numba_cache_directory: Path

    def measure_python(self, arguments: list[str]) -> ProcessUsage:
        """Run Python with `arguments` in `data_directory`, and return its resource usage."""
        return measure_python_process(arguments, self.data_directory, self.numba_cache_directory)

    def measure_command(self, command: str, variant: str = "command") -> ProcessUsage:
        """Run `command` once, in a `variant` of `build_invocations`."""
        if command == "record":
            write_count_file(self.data_directory)
        return self.measure_python(build_invocations(command)[variant])


def write_retailer_files(directory: Path, seed: int, size: str) -> None:
    """Write the input files of a generated retailer, whose `size` is in `RETAILER_SIZES`."""
    for name, content in generate_retailer_files(seed, *RETAILER_SIZES[size]).items():
        (directory / name).write_bytes(content)


def write_count_file(directory: Path) -> None:
    """Write a count of each series in the plan. Its units are random, or it would be a retry."""
    with (directory / "plan/orders.csv").open(encoding="utf-8-sig") as orders_file:
        series_keys = {(row["store"], row["item"]) for row in csv.DictReader(orders_file)}
    with (directory / COUNT_FILE_NAME).open("w", newline="", encoding="utf-8") as count_file:
        writer = csv.writer(count_file)
        writer.writerow(("store", "item", "units"))
        writer.writerows((store, item, secrets.randbelow(9)) for store, item in sorted(series_keys))


def build_invocations(command: str) -> dict[str, list[str]]:
    """Return the interpreter's arguments for each variant of `command`, by column heading."""
    options = {"settings": "chain.toml"} | OPTIONS_BY_COMMAND[command]
    flags = [f"{format_flag(name)}={value}" for name, value in options.items()]
    positional = POSITIONAL_ARGUMENTS_BY_COMMAND.get(command, [])
    command_line = ["-m", "shelfcast", command, *positional, "--quiet", *flags]
    script = f"import shelfcast; shelfcast.{command}(*{positional}, quiet=True, **{options})"
    return {
        "command": command_line,
        "Python": ["-c", script],
        "1 thread": [*command_line, "--threads=1"],
    }


@contextmanager
def run_busy_processes(process_count: int) -> Iterator[None]:
    """Keep `process_count` processes in a busy loop until the block exits."""
    busy_command = [sys.executable, "-c", "while True: pass"]
    processes = [subprocess.Popen(busy_command) for _ in range(process_count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def measure_table_row(
    runner: CommandRunner, command: str, variants: list[str], run_count: int
) -> str:
    """Return a line with the median seconds and the peak memory of each of `variants`."""
    line = f"{command:10}"
    for variant in variants:
        usages = [runner.measure_command(command, variant) for _ in range(run_count)]
        median_seconds = statistics.median(usage.wall_seconds for usage in usages)
        peak_memory_gib = max(usage.peak_memory_gib for usage in usages)
        line += f"{median_seconds:10.2f}{peak_memory_gib:7.2f}"
    return line


def print_timing_table(runner: CommandRunner, size: str, arguments: argparse.Namespace) -> None:
    """Print the time and peak memory of each of `arguments.commands` on the retailer `size`."""
    variants = ["command"]
    if not arguments.no_python:
        variants.append("1 thread" if arguments.busy else "Python")
    print(f"\n{size:10}" + "".join(f"{variant:>10}    GiB" for variant in variants))
    for command in arguments.commands:
        if command in COMMANDS_NEEDING_JOURNAL and not (runner.data_directory / "plan").exists():
            runner.measure_command("plan")
        if command == "library":
            runner.measure_python([str(STEPS_SCRIPT_PATH)])
        else:
            with run_busy_processes(arguments.busy):
                print(measure_table_row(runner, command, variants, arguments.runs), flush=True)


def parse_arguments() -> argparse.Namespace:
    """Return the command-line arguments, which select the sizes and commands to time."""
    commands = [*OPTIONS_BY_COMMAND, "library"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=RETAILER_SIZES, default=list(RETAILER_SIZES))
    parser.add_argument("--commands", nargs="+", choices=commands, default=commands)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--no-python", action="store_true", help="time only the commands")
    parser.add_argument("--busy", type=int, default=0, metavar="PROCESSES")
    return parser.parse_args()


def main() -> None:
    """Generate a retailer of each size, and print its timing table."""
    arguments = parse_arguments()
    print(f"Seed {arguments.seed}. The median seconds of {arguments.runs}, and peak GiB.")
    compile_package_bytecode()
    with tempfile.TemporaryDirectory() as temp_directory:
        for size in arguments.sizes:
            runner = CommandRunner(Path(temp_directory, size), Path(temp_directory, "cache"))
            runner.data_directory.mkdir()
            run_in_subprocess(write_retailer_files, runner.data_directory, arguments.seed, size)
            if not runner.numba_cache_directory.exists():
                cold_seconds = runner.measure_command("plan").wall_seconds
                warm_seconds = runner.measure_command("plan").wall_seconds
                print(
                    f"The first plan, {size}: {cold_seconds:.1f} s. "
                    f"The second: {warm_seconds:.1f} s"
                )
            print_timing_table(runner, size, arguments)


if __name__ == "__main__":
    main()
