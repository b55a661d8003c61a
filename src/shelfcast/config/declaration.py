"""The commands, and the single declaration of an option.

An option is a field of a settings dataclass, declared with `declare_option`. Its flag and its TOML
key are derived from that at run time. Its typed keyword and its row in the reference are generated
from it by `python tasks.py generate`.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

COMMAND_SUMMARIES = {
    "plan": "Say what to cook and send today, with a report",
    "record": "Add order overrides, deliveries, counts, waste or recalls to the journal",
    "review": "Show what really happened, from the journal",
    "serve": "Run the app, in which a chain plans its day in a browser",
    "user": "Add a user of the app, or set a password",
    "demo": "Run plan on a generated meal-kit chain",
    "forecast": "Forecast demand for each store and item",
    "order": "Write only the order lines",
    "replay": "Show what these orders would have wasted and sold on past days",
    "schedule": "Rank the weekly delivery calendars of each store",
    "backtest": "Measure how good the forecast would have been",
    "explore": "Show what is in the sales",
    "explain": "Show why a forecast is what it is",
    "tune": "Search for better model settings",
    "fit": "Save a model to reuse with --model-file",
    "check": "Say how the files were understood, and fit nothing",
}
ALL_COMMANDS = tuple(COMMAND_SUMMARIES)
APP_COMMANDS = ("serve", "user")
# The commands that read sales, and those of them that use a model.
SALES_COMMANDS = tuple(
    command for command in ALL_COMMANDS if command not in ("demo", "record", *APP_COMMANDS)
)
MODEL_COMMANDS = tuple(
    command for command in SALES_COMMANDS if command not in ("explore", "check", "review")
)
# The commands that work on one planning date, that choose orders, and that simulate inventory.
DAILY_COMMANDS = ("plan", "order", "check")
ORDER_COMMANDS = (*DAILY_COMMANDS, "replay")
INVENTORY_COMMANDS = (*ORDER_COMMANDS, "schedule", "review")
# The commands that can work on sums of series.
AGGREGATION_COMMANDS = ("forecast", "backtest", "explore", "explain", "tune", "fit", "check")

COMMON_GROUP = "Common options"
TABLES_GROUP = "More tables"
ORDERING_GROUP = "Ordering"
FORECASTING_GROUP = "Forecasting"
DEFAULT_MODEL_GROUP = "The default model"
OTHER_MODELS_GROUP = "Other models"
FILE_FORMAT_GROUP = "Reading files"
EXECUTION_GROUP = "Running"
# The sections of `--help` and of the reference, in their order.
OPTION_GROUPS = (
    COMMON_GROUP,
    TABLES_GROUP,
    ORDERING_GROUP,
    FORECASTING_GROUP,
    DEFAULT_MODEL_GROUP,
    OTHER_MODELS_GROUP,
    FILE_FORMAT_GROUP,
    EXECUTION_GROUP,
)


@dataclass(frozen=True, kw_only=True)
class OptionSpec:
    """Everything that the interfaces need to know about one option."""

    group: str
    # What `--help` shows after the flag. A switch has none.
    metavar: str = ""
    # Validates a flag's text, a TOML value or a Python argument. See `parsers`.
    parse: Callable[[Any], Any]
    help: str
    default: Any = None
    commands: tuple[str, ...] = SALES_COMMANDS
    # Whether the flag may be given several times.
    is_repeatable: bool = False
    # For an option without a flag, how many values it takes, as argparse's `nargs`.
    positional_count: Literal["*", "?"] | None = None
    # The flag and TOML key, if Python reserves that word.
    spelling: str | None = None
    # The annotation of the Python keyword, if `parse` does not imply it, and any exceptions.
    keyword_type: str | None = None
    keyword_type_by_command: Mapping[str, str] = field(default_factory=dict)


def declare_option(**attributes: Any) -> Any:
    """Return the dataclass field of an option with these `attributes` of `OptionSpec`."""
    spec = OptionSpec(**attributes)
    return field(default_factory=lambda: copy(spec.default), metadata={"option": spec})
