"""Print the accuracy and the run time of each model on one sales file, as a Markdown table.

    python benchmarks/models.py SALES [--horizon 14 --windows 4 --known promo ...]

The options are those of `shelfcast backtest`. Each model runs in a separate process and is refitted
for each window, so the time of a window includes its share of the start-up and of the report.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from measurement import measure_seconds

DEFAULT_MODELS = "seasonal-naive,linear,lightgbm,mlp,lstm,tcn,tcn-channels,lightgbm+tcn"


def measure_model(model: str, backtest_arguments: list[str]) -> str:
    """Backtest `model`, and return its row of the table."""
    with tempfile.TemporaryDirectory() as output_directory:
        flags = ["--model", model, "--refit", "--quiet", "--out", output_directory]
        command = [sys.executable, "-m", "shelfcast", "backtest", *backtest_arguments, *flags]
        seconds = measure_seconds(subprocess.run, command, check=True)
        scores_path = Path(output_directory, "scores.csv")
        scores = pl.read_csv(scores_path, schema_overrides={"group": pl.String})
    overall = scores.filter(model=model, by="overall").row(0, named=True)
    seconds_per_window = seconds / len(scores.filter(model=model, by="cutoff"))
    return (
        f"| `{model}` | {overall['wql']:.4f} | {overall['bias']:+.1%} | {seconds_per_window:.1f} |"
    )


def main() -> None:
    """Backtest each model, and print the results as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--models", default=DEFAULT_MODELS, help="default: %(default)s")
    arguments, backtest_arguments = parser.parse_known_args()
    print("| Model | WQL | Bias | Seconds a window |\n|---|---|---|---|")
    for model in arguments.models.split(","):
        print(measure_model(model, backtest_arguments), flush=True)


if __name__ == "__main__":
    main()
