"""Check that a change leaves every command's outputs as an earlier release wrote them.

    python benchmarks/regression prepare INPUTS [DATASET ...]
    PYTHONPATH=/path/to/release/src python benchmarks/regression record INPUTS BEFORE
    python benchmarks/regression record INPUTS AFTER --compare-with BEFORE [--only 'small/*']

A DATASET is a directory with `sales.parquet`, and a `task.json` whose `known` lists its
covariates. The exit code is 1 if any output differs.
"""

import argparse
import sys
from fnmatch import fnmatch
from pathlib import Path

from comparison import compare_recordings
from recording import record_scenario
from scenarios import list_scenarios, prepare_inputs


def parse_arguments() -> argparse.Namespace:
    """Return the command-line arguments of the action `prepare` or `record`."""
    parser = argparse.ArgumentParser(usage=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    prepare_parser = actions.add_parser("prepare")
    prepare_parser.add_argument("inputs", type=Path)
    prepare_parser.add_argument("datasets", type=Path, nargs="*")
    record_parser = actions.add_parser("record")
    record_parser.add_argument("inputs", type=Path)
    record_parser.add_argument("outputs", type=Path)
    record_parser.add_argument("--compare-with", type=Path)
    record_parser.add_argument("--only", nargs="+", default=["*"])
    return parser.parse_args()


def main() -> int:
    """Run the requested action. Return the exit status, which is 1 if any output differs."""
    arguments = parse_arguments()
    if arguments.action == "prepare":
        prepare_inputs(arguments.inputs, arguments.datasets)
        return 0
    difference_count = 0
    for name, commands in list_scenarios(arguments.inputs).items():
        if not any(fnmatch(name, pattern) for pattern in arguments.only):
            continue
        output_directory = arguments.outputs / name
        record_scenario(commands, arguments.inputs / name.partition("/")[0], output_directory)
        if arguments.compare_with is None:
            print(f"{name}: recorded")
            continue
        differences = list(compare_recordings(arguments.compare_with / name, output_directory))
        difference_count += len(differences)
        print(f"{name}: {'DIFFERS' if differences else 'equal'}", *differences, sep="\n  ")
    return 1 if difference_count else 0


if __name__ == "__main__":
    sys.exit(main())
