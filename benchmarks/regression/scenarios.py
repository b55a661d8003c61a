"""The inputs and the command lines whose outputs two releases must agree on."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import tomli_w

# The number of the demo's stores that the `small` inputs keep.
SMALL_STORE_COUNT = 4
# The number of stores that are kept of each external data set.
MAX_DATASET_STORES = 6

# Each scenario is a list of command lines that run in order, in one copy of the inputs.
CHAIN_SCENARIOS = {
    "plan": [
        "plan",
        "record count recount.csv --journal journal.db --author planner",
        "plan --out replan --journal journal.db",
    ],
    "order": ["order --out orders.xlsx --pick 0.4 --fill-rate 0.95 --sample 10000"],
    "blocks": ["plan --out blocks --journal journal.db --block-size 10000 --sample 10000"],
    "forecast": [
        "fit --out chain.model --sample 10000",
        "forecast --model-file chain.model --out stored.csv",
        "forecast --by item --total --frequency week --horizon 4 --out totals.parquet",
    ],
    "review": ["review"],
    "replay": ["replay --from 2026-10-01 --sample 10000"],
    "schedule": ["schedule --model seasonal-naive"],
    "backtest": ["backtest --out backtest --windows 2 --model lightgbm,linear --sample 10000"],
    "explore": ["check --write-products starter.csv", "explore --out explore"],
    "explain": ["explain --out explain --what-if promotion=1 --most-rows 500 --sample 10000"],
}
SLOW_CHAIN_SCENARIOS = {
    "networks": [
        f"backtest --out {model} --windows 1 --model {model} --epochs 1 --by item --sample 5000"
        for model in ("tcn", "tcn-channels", "lstm", "lightgbm+mlp")
    ],
    "tune": ["tune --out tuned.toml --trials 3 --budget 600 --by item --sample 5000"],
}
DATASET_SCENARIOS = {
    "forecast": ["forecast --out forecast.csv", "fit --out chain.model"],
    "plan": ["plan --out plan --deliveries mon,wed,fri", "order --out orders.csv --pick 0.5"],
    "simulate": ["replay --out replay", "schedule --out schedule --delivery-cost 20"],
    "analyze": [
        "check",
        "backtest --out backtest --windows 1",
        "explore --out explore",
        "explain --out explain --most-rows 500",
    ],
}


def list_scenarios(input_directory: Path) -> dict[str, list[str]]:
    """Return the command lines of each scenario, keyed by `INPUTS/SCENARIO`."""
    scenarios_by_input = {
        "small": CHAIN_SCENARIOS | SLOW_CHAIN_SCENARIOS | {"serve": ["plan", "serve"]},
        "demo": {name: CHAIN_SCENARIOS[name] for name in ("plan", "review", "forecast")},
    }
    scenarios = {"demo/generate": ["demo --out generated"]}
    for directory in sorted(input_directory.iterdir()):
        for name, commands in scenarios_by_input.get(directory.name, DATASET_SCENARIOS).items():
            scenarios[f"{directory.name}/{name}"] = commands
    return scenarios


def prepare_inputs(input_directory: Path, dataset_directories: list[Path]) -> None:
    """Write the demo, a subset of its stores, and each dataset into `input_directory`."""
    demo_directory, small_directory = input_directory / "demo", input_directory / "small"
    if not demo_directory.exists():
        command = [sys.executable, "-m", "shelfcast", "demo", "--quiet", "--out", demo_directory]
        subprocess.run(command, check=True)
    (demo_directory / "recount.csv").write_text("store,item,units\n10001,07100,2\n10008,07103,30\n")
    shutil.copytree(demo_directory, small_directory, dirs_exist_ok=True)
    _keep_first_stores(small_directory)
    for dataset_directory in dataset_directories:
        _prepare_dataset(dataset_directory, input_directory / dataset_directory.name)


def _keep_first_stores(directory: Path) -> None:
    locations = pl.read_csv(directory / "locations.csv", infer_schema=False)
    stores = locations["Sales_Loc"].head(SMALL_STORE_COUNT).to_list()
    for name in ("WFM_Sales.txt", "locations.csv", "deliveries.csv"):
        header, *lines = (directory / name).read_text().splitlines(keepends=True)
        kept_lines = [line for line in lines if any(store in line for store in stores)]
        (directory / name).write_text("".join([header, *kept_lines]))


def _prepare_dataset(dataset_directory: Path, directory: Path) -> None:
    """Convert `sales.parquet` and `task.json` into inputs, with assumed shelf lives and prices."""
    directory.mkdir(parents=True, exist_ok=True)
    sales = pl.read_parquet(dataset_directory / "sales.parquet")
    stores = sales["store"].unique().sort().head(MAX_DATASET_STORES)
    sales.filter(pl.col("store").is_in(stores.implode())).write_parquet(directory / "sales.parquet")
    products = sales.select(pl.col("item").unique().sort()).with_columns(
        shelf_life=1 + pl.int_range(pl.len()) % 4, price=5.0, cost=2.0
    )
    products.write_csv(directory / "products.csv")
    covariates = json.loads((dataset_directory / "task.json").read_text())["known"]
    settings = {"sales": "sales.parquet", "products": "products.csv", "known": covariates}
    (directory / "chain.toml").write_text(tomli_w.dumps(settings))
