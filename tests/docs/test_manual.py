"""The manual's links resolve, it documents the public interface, and its examples run.

A page's fenced code blocks are executed in order, in a directory with the generated example data:

- A block with `title="NAME"` in its info string is written to the file NAME.
- Each `shelfcast` command of an `sh` block is run in this process.
- A `python` block is executed in a namespace that the page's blocks share.

Commands that need a server, a download or a long time belong in `text` blocks, which are not run.
"""

import io
import os
import re
import runpy
import shlex
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from datetime import date
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import polars as pl
import pytest

import shelfcast
from shelfcast.cli import main

REPOSITORY_ROOT = Path(__file__).parents[2]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
README_PATH = REPOSITORY_ROOT / "README.md"
MAKEFILE_PATH = REPOSITORY_ROOT / "Makefile"
GENERATOR_PATH = DOCS_DIRECTORY / "generate_example_data.py"
COMPETITIONS_PATH = DOCS_DIRECTORY / "how-to" / "forecasting-competitions.md"
ARCHITECTURE_PATH = DOCS_DIRECTORY / "architecture.md"  # its code blocks are illustrations
PAGE_PATHS = [README_PATH, *sorted(DOCS_DIRECTORY.rglob("*.md"))]
CODE_BLOCK_PATTERN = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.M | re.S)
# These pages need the default model. The commands of the other pages run with seasonal-naive.
DEFAULT_MODEL_PAGE_IDS = ("docs/how-to/explain.md", "docs/how-to/tune.md", "docs/how-to/weather.md")
FITTING_COMMANDS = (
    "plan",
    "order",
    "forecast",
    "fit",
    "replay",
    "schedule",
    "explain",
    "backtest",
    "tune",
)
# The epochs that each section of the competitions page needs to beat its accuracy threshold.
COMPETITION_EPOCHS = {
    "Kaggle Store Sales": 3,
    "Kaggle Store Item Demand": 3,
    "Monthly totals": 15,
    "Daily revenue": 3,
}


class ExampleRun(NamedTuple):
    """The working directory after a page's examples have run, and their standard error."""

    directory: Path
    log: str

    def read_table(self, relative_path: str) -> pl.DataFrame:
        return pl.read_csv(self.directory / relative_path, infer_schema_length=None)

    def get_overall_score(self, model: str, score: str, output_directory="backtest") -> float:
        scores = self.read_table(f"{output_directory}/scores.csv")
        return scores.filter(by="overall", model=model)[score].item()


def read_page(page_path: Path) -> str:
    return page_path.read_text(encoding="utf-8")


def get_page_id(page_path: Path) -> str:
    return page_path.relative_to(REPOSITORY_ROOT).as_posix()


def read_prose(page_path: Path) -> str:
    return CODE_BLOCK_PATTERN.sub("", read_page(page_path))


def read_section(page_path: Path, heading: str) -> str:
    return read_page(page_path).split(f"\n## {heading}\n")[1].split("\n## ")[0]


def find_relative_links(page_path: Path) -> list[tuple[Path, str]]:
    """Return the target path and the anchor, which may be empty, of each relative link."""
    links = re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", read_prose(page_path))
    return [
        ((page_path.parent / target).resolve() if target else page_path.resolve(), anchor)
        for target, anchor in links
    ]


def find_anchors(page_path: Path) -> set[str]:
    """Return the anchors that GitHub generates for the headings of `page_path`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page_path), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def has_runnable_examples(page_path: Path) -> bool:
    code_blocks = CODE_BLOCK_PATTERN.findall(read_page(page_path))
    return any(language in ("sh", "python") for language, _, _ in code_blocks)


def list_command_names() -> list[str]:
    with redirect_stdout(io.StringIO()) as help_text, pytest.raises(SystemExit):
        main(["--help"])
    uncoloured_text = re.sub(r"\x1b\[[\d;]*m", "", help_text.getvalue())
    command_names = re.findall(r"^    (\w+)  ", uncoloured_text, re.M)
    assert "plan" in command_names
    return command_names


def run_generator(output_directory: str) -> None:
    with patch.object(sys, "argv", [str(GENERATOR_PATH), output_directory]):
        runpy.run_path(str(GENERATOR_PATH), run_name="__main__")


def run_shell_block(code: str, extra_arguments: tuple[str, ...]) -> None:
    """Run each line of `code`, appending `extra_arguments` to each of FITTING_COMMANDS."""
    for line in code.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["shelfcast" | ".venv/bin/shelfcast", *arguments]:
                if arguments[0] in FITTING_COMMANDS:
                    arguments += extra_arguments
                with redirect_stderr(io.StringIO()) as command_log:
                    exit_code = main([*arguments, "--threads", "1"])
                assert exit_code == 0, f"{line}\n{command_log.getvalue()}"
                sys.stderr.write(command_log.getvalue())
            case ["python" | ".venv/bin/python", "docs/generate_example_data.py", output_directory]:
                run_generator(output_directory)
            case ["cd", directory]:
                os.chdir(directory)
            case ["make", target]:
                assert re.search(rf"^[\w ]*\b{target}\b.*:", read_page(MAKEFILE_PATH), re.M)
            case _:
                pytest.fail(f"Cannot run {line!r}. Move it to a text block.")


def run_examples(
    markdown: str, directory: Path, extra_arguments: tuple[str, ...] = ()
) -> ExampleRun:
    """Run the code blocks of `markdown`, starting in `directory`."""
    namespace = {}
    with chdir(directory), redirect_stderr(io.StringIO()) as log:
        for language, file_name, code in CODE_BLOCK_PATTERN.findall(markdown):
            if file_name:
                Path(file_name).write_text(code, encoding="utf-8")
            elif language == "sh":
                run_shell_block(code, extra_arguments)
            elif language == "python":
                exec(code, namespace)
        return ExampleRun(Path.cwd(), log.getvalue())


@pytest.fixture(scope="module")
def run_page(tmp_path_factory) -> Callable[[str], ExampleRun]:
    """Return a function that runs a page's examples once, given its path in the repository."""

    @cache
    def run_page_once(page_id: str) -> ExampleRun:
        directory = tmp_path_factory.mktemp("page")
        markdown = read_page(REPOSITORY_ROOT / page_id)
        if "docs/generate_example_data.py" not in markdown:
            run_generator(str(directory))
        if page_id in DEFAULT_MODEL_PAGE_IDS:
            return run_examples(markdown, directory, ("--sample", "2000"))
        return run_examples(markdown, directory, ("--model", "seasonal-naive"))

    return run_page_once


@pytest.fixture(scope="module")
def run_competition(tmp_path_factory) -> Callable[[str], ExampleRun]:
    """Return a function that runs a section of the competitions page once, with fewer epochs."""

    @cache
    def run_section_once(heading: str) -> ExampleRun:
        return run_examples(
            read_section(COMPETITIONS_PATH, heading),
            tmp_path_factory.mktemp("competition"),
            ("--epochs", str(COMPETITION_EPOCHS[heading])),
        )

    return run_section_once


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=get_page_id)
def test_relative_links_point_to_existing_files(page_path):
    assert [target for target, _ in find_relative_links(page_path) if not target.exists()] == []


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=get_page_id)
def test_link_anchors_match_headings(page_path):
    links = find_relative_links(page_path)
    assert [
        (target, anchor)
        for target, anchor in links
        if anchor and anchor not in find_anchors(target)
    ] == []


def test_readme_links_to_every_page():
    linked_paths = {target for target, _ in find_relative_links(README_PATH)}
    assert {path.resolve() for path in DOCS_DIRECTORY.rglob("*.md")} - linked_paths == set()


def test_command_reference_lists_every_command():
    page_text = read_page(DOCS_DIRECTORY / "reference" / "commands.md")
    assert set(re.findall(r"^\| `([a-z]+) ", page_text, re.M)) == set(list_command_names())


def test_python_reference_mentions_every_public_name():
    page_text = read_page(DOCS_DIRECTORY / "reference" / "python.md")
    assert [
        name for name in shelfcast.__all__ if not re.search(rf"`(shelfcast\.)?{name}\b", page_text)
    ] == []


def test_documented_sales_aliases_are_recognised():
    section = read_section(DOCS_DIRECTORY / "reference" / "tables.md", "Column names")
    alias_cells = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.M))
    dates = [date(2026, 10, 13), date(2026, 10, 14)]
    sales = pl.DataFrame({"store": "a", "item": "b", "date": dates, "units": 3, "price": 2.5})
    alias_lists = [re.findall("`(.*?)`", alias_cells[column]) for column in sales.columns]
    for aliases in zip_longest(*alias_lists):
        headers = {
            column: alias for column, alias in zip(sales.columns, aliases, strict=True) if alias
        }
        log = " ".join(shelfcast.check(sales.rename(headers), quiet=True).facts)
        assert [
            alias for column, alias in headers.items() if f"{column} = {alias}" not in log
        ] == []


@pytest.mark.parametrize(
    "page_id",
    [
        get_page_id(page_path)
        for page_path in PAGE_PATHS
        if has_runnable_examples(page_path)
        and page_path not in (COMPETITIONS_PATH, ARCHITECTURE_PATH)
    ],
)
def test_page_examples_run_without_error(run_page, page_id):
    run_page(page_id)


def test_tutorial_override_replaces_the_suggested_order(run_page):
    orders = run_page("docs/tutorial.md").read_table("plan/orders.csv")
    order_line = orders.filter(store="north", item="curry")
    assert order_line.select("units", "limited_by", "firm").rows() == [(70, "override", True)]


def test_promotions_guide_recovers_the_generated_lift(run_page):
    effects = run_page("docs/how-to/promotions.md").read_table("explored/effects.csv")
    assert effects.filter(column="promotion")["lift"].item() == pytest.approx(0.5, abs=0.15)


def test_weather_guide_covariate_lowers_the_backtest_error(run_page):
    run = run_page("docs/how-to/weather.md")
    baseline_wql = run.get_overall_score("lightgbm", "wql", "without-weather")
    assert run.get_overall_score("lightgbm", "wql", "with-weather") < baseline_wql


def test_new_recipe_guide_orders_the_items_on_the_new_menu(run_page):
    orders = run_page("docs/how-to/new-recipe.md").read_table("plan/orders.csv")
    assert set(orders.filter(pl.col("units") > 0)["item"]) == {"curry", "salad", "soup", "stew"}


def test_new_recipe_guide_orders_for_the_new_store(run_page):
    orders = run_page("docs/how-to/new-recipe.md").read_table("orders.csv")
    assert orders.filter(pl.col("units") > 0, store="harbour").height == 4


def test_markdown_guide_marks_down_the_surplus(run_page):
    run = run_page("docs/how-to/markdowns-and-substitution.md")
    assert run.read_table("plan/markdowns.csv").filter(store="north", item="curry").height == 1


@pytest.mark.parametrize("heading", ["Kaggle Store Sales", "Kaggle Store Item Demand"])
def test_competition_submission_has_the_ids_of_the_test_file(run_competition, heading):
    run = run_competition(heading)
    assert run.read_table("submission.csv").drop("sales").equals(run.read_table("test.csv")[["id"]])


@pytest.mark.parametrize("heading", ["Kaggle Store Sales", "Kaggle Store Item Demand"])
def test_competition_submission_has_no_negative_sales(run_competition, heading):
    assert run_competition(heading).read_table("submission.csv")["sales"].min() >= 0


def test_store_sales_joins_become_known_covariates(run_competition):
    assert re.search(
        "onpromotion, dcoilwtico, type: Holiday", run_competition("Kaggle Store Sales").log
    )


def test_store_sales_backtest_scores_every_series_and_day(run_competition):
    assert run_competition("Kaggle Store Sales").get_overall_score("tcn", "rows") == 9 * 16


@pytest.mark.parametrize(
    ("heading", "model", "score"),
    [
        ("Kaggle Store Sales", "tcn", "rmsle"),
        ("Kaggle Store Item Demand", "mlp", "wql"),
        ("Kaggle Store Item Demand", "lstm", "wql"),
        ("Daily revenue", "lstm", "rmse"),
        ("Daily revenue", "linear", "rmse"),
    ],
)
def test_competition_model_beats_seasonal_naive(run_competition, heading, model, score):
    run = run_competition(heading)
    assert run.get_overall_score(model, score) < run.get_overall_score("seasonal-naive", score)


def test_monthly_totals_forecast_covers_the_next_six_months(run_competition):
    forecast = run_competition("Monthly totals").read_table("months.csv")
    assert forecast["date"].to_list() == [f"2018-{month:02}-01" for month in range(1, 7)]


def test_monthly_totals_forecast_follows_the_generated_growth(run_competition):
    run = run_competition("Monthly totals")
    sales = run.read_table("train.csv").filter(pl.col("date").str.starts_with("2017"))
    monthly_sales = sales.group_by(pl.col("date").str.head(7)).agg(pl.sum("sales")).sort("date")
    expected_means = 1.08 * monthly_sales["sales"].head(6).to_numpy()
    assert run.read_table("months.csv")["mean"].to_numpy() == pytest.approx(
        expected_means, rel=0.15
    )


def test_monthly_totals_backtest_error_is_below_ten_percent(run_competition):
    assert run_competition("Monthly totals").get_overall_score("lstm", "wape") < 0.1


def test_daily_revenue_is_net_of_returns(run_competition):
    run = run_competition("Daily revenue")
    sales = run.read_table("sales_train.csv").with_columns(pl.col("date").str.to_date("%d.%m.%Y"))
    assert sales["item_cnt_day"].min() < 0
    line_revenue = pl.col("item_price") * pl.col("item_cnt_day")
    daily_revenue = sales.group_by("date").agg(revenue=line_revenue.sum()).sort("date")["revenue"]
    forecasts = run.read_table("backtest/forecasts.csv").filter(model="lstm")
    assert forecasts["units"].to_list() == daily_revenue.tail(100).to_list()
