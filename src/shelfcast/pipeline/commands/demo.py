"""The `demo` command: generate a meal-kit chain with a journal, and plan for it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from shelfcast.config.journal import JOURNAL_FILE_NAME
from shelfcast.errors import InputError, OptionName
from shelfcast.export.output_files import (
    SENT_DIRECTORY_NAME,
    validate_output_directory,
    write_files,
)
from shelfcast.inventory.ordering.demand_source import PolicyDemandSource
from shelfcast.inventory.ordering.policy import OrderingPolicy
from shelfcast.journal.plan_repository import add_plan
from shelfcast.journal.repository import open_journal
from shelfcast.journal.user_entries import record_entry
from shelfcast.pipeline.commands.plan import CompletedPlan, run_plan
from shelfcast.pipeline.context import RunContext, create_context
from shelfcast.pipeline.forecasting import fit_model
from shelfcast.pipeline.journal_snapshot import SENT_FILE_PATTERN
from shelfcast.pipeline.ordering import build_problem, calibrate_problem, compute_training_horizon
from shelfcast.pipeline.panel import prepare_ordering_data
from shelfcast.synthetic.input_files import RETAILER_SETTINGS_FILENAME, render_retailer_files
from shelfcast.synthetic.planning_simulation import (
    SIMULATED_PLAN_DAYS,
    SimulatedPlan,
    simulate_daily_plans,
)
from shelfcast.synthetic.retailer import SyntheticRetailer, TrueShopperResponse, generate_retailer
from shelfcast.synthetic.sales_simulation import simulate_baseline_sales

DEFAULT_DEMO_DIRECTORY = Path("demo")
# The start of a settings file that the demo wrote, and may therefore replace.
DEMO_SETTINGS_HEADER = b"# A generated chain"
# The simulated plans share one small model, which keeps the demo quick.
TRAINING_DAY_COUNT = 112
TRAINING_ROW_COUNT = 20_000
SHOPPER_RESPONSE = TrueShopperResponse(substitution=0.5, markdown_lift=3)


def run_demo(context: RunContext) -> CompletedPlan:
    """Write a generated chain's files and journal to `out`, and return its plan."""
    settings, log = context.settings, context.log
    directory = settings.out or DEFAULT_DEMO_DIRECTORY
    settings_path = directory / RETAILER_SETTINGS_FILENAME
    _validate_demo_directory(directory, settings_path)
    with log.track_step("Generating a chain, and its last weeks of planning"):
        retailer = generate_retailer(settings.seed, shopper_response=SHOPPER_RESPONSE)
        files = generate_demo_files(retailer, settings.seed, settings.threads)
    # An earlier demo's side files would be taken for part of the new journal.
    for pattern in (f"{JOURNAL_FILE_NAME}-*", f"{SENT_DIRECTORY_NAME}/{SENT_FILE_PATTERN}"):
        for stale_path in list(directory.glob(pattern)):
            stale_path.unlink()
    content_by_path = {directory / name: content for name, content in files.items()}
    write_files(content_by_path, settings, context.manifest)
    log.report_progress(f"Generated a chain. Running: shelfcast plan --settings {settings_path}")
    arguments = {
        "settings": settings_path,
        "seed": settings.seed,
        "threads": settings.threads,
        "quiet": settings.quiet,
        "no_bom": settings.no_bom,
        "progress": log.callback,
    }
    with create_context("plan", arguments) as plan_context:
        plan = run_plan(plan_context)
    log.report_progress(
        f"To see how its last weeks went: shelfcast review --settings {settings_path}"
    )
    return plan


def generate_demo_files(
    retailer: SyntheticRetailer, seed: int = 0, threads: int | None = None
) -> dict[str, bytes]:
    """Return the files and journal, by name, of `retailer` after weeks of ordering by shelfcast."""
    first_plan_day = retailer.today_index - SIMULATED_PLAN_DAYS
    baseline_sales = simulate_baseline_sales(retailer, first_plan_day)
    first_training_day = first_plan_day - TRAINING_DAY_COUNT
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        training_files = render_retailer_files(retailer, baseline_sales, first_training_day)
        for name, content in training_files.items():
            (directory / name).write_bytes(content)
        policy, demand_source = _fit_policy(directory / RETAILER_SETTINGS_FILENAME, seed, threads)
        sales, plans = simulate_daily_plans(retailer, baseline_sales, policy, demand_source, seed)
        journal_path = directory / JOURNAL_FILE_NAME
        _write_journal(journal_path, retailer, plans)
        files = render_retailer_files(retailer, sales, journal_filename=JOURNAL_FILE_NAME)
        return files | {JOURNAL_FILE_NAME: journal_path.read_bytes()}


def _validate_demo_directory(directory: Path, settings_path: Path) -> None:
    validate_output_directory(directory)
    if settings_path.is_file() and settings_path.read_bytes().startswith(DEMO_SETTINGS_HEADER):
        return
    if directory.is_dir() and any(directory.iterdir()):
        raise InputError(
            "invalid_output",
            f"{directory} holds files that the demo could replace.",
            option="out",
            hint=t"Give {OptionName('out')} a new directory.",
        )


def _fit_policy(
    settings_path: Path, seed: int, threads: int | None
) -> tuple[OrderingPolicy, PolicyDemandSource]:
    """Return a policy and its forecasts, from the sales before the first simulated plan."""
    options = {"sample": TRAINING_ROW_COUNT, "seed": seed, "threads": threads, "quiet": True}
    context = create_context("replay", {"settings": settings_path, **options})
    settings, log = context.settings, context.log
    prepared, _ = prepare_ordering_data(context)
    first_period = prepared.panel_index.today_index - SIMULATED_PLAN_DAYS
    feature_context = prepared.partitioned_panel.collect_feature_context()
    is_on_menu = feature_context.panel.is_on_menu[first_period]
    problem = build_problem(prepared, first_period, is_on_menu, settings, log)
    training_panel = prepared.partitioned_panel.slice_before(first_period)
    model = fit_model(context, training_panel, compute_training_horizon(problem, prepared))
    problem = calibrate_problem(prepared, problem, model, first_period, settings, log)
    return problem.policy, PolicyDemandSource(model, feature_context, thread_count=threads)


def _write_journal(path: Path, retailer: SyntheticRetailer, plans: list[SimulatedPlan]) -> None:
    with open_journal(path, writable=True) as journal:
        stores, items = retailer.stores["store"], retailer.products["item"]
        journal.add_known_ids({"store": stores, "item": items})
        for plan in plans:
            add_plan(journal, plan.planning_date, plan.order_lines, {"forecast": plan.forecast})
            for entry in plan.entries:
                record_entry(journal, entry.kind, entry.lines, plan.planning_date, entry.author)
