"""The settings that a browser may change. None of them names a file, a database or a host."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shelfcast.config import Settings
from shelfcast.config.settings import OPTIONS
from shelfcast.errors import InputError, OptionName
from shelfcast.panel.holiday_calendar import get_holidays_by_period
from shelfcast.panel.periods import Periods
from shelfcast.web.workspace import Workspace

IMPORT_SETTING_LABELS = {
    "date": "Date column",
    "store": "Store column",
    "item": "Item column",
    "units": "Quantity column",
    "price": "Price column",
    "date_format": "Date format",
    "decimal": "Decimal mark",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "void": "Voided lines",
    "returns": "Refund lines",
    "sold": "Lines that count",
    "overlap": "Repeated days",
}
ORDER_SETTING_LABELS = {
    "deliveries": "Delivery days",
    "lead_time": "Lead time",
    "pick": "What shoppers take",
    "fill_rate": "Fill rate",
    "holidays": "Public holidays",
}
SCHEDULE_SETTING_LABELS = {
    "plan_at": "Plan time",
    "cut_off": "Cut-off time",
    "time_zone": "Time zone",
}
EDITABLE_SETTING_LABELS = IMPORT_SETTING_LABELS | ORDER_SETTING_LABELS | SCHEDULE_SETTING_LABELS
MAX_ECHOED_NAME_LENGTH = 40  # The most characters of an unknown name that an error repeats.
MAX_SETTING_LENGTH = 200  # The most characters in a submitted value.


def read_editable_settings(workspace: Workspace) -> dict[str, str]:
    """Return each editable setting as the settings file spells it, or "" for the default."""
    raw_values = workspace.read_raw_settings(EDITABLE_SETTING_LABELS)
    return {name: _format_raw_value(raw_values.get(name, "")) for name in EDITABLE_SETTING_LABELS}


def write_editable_settings(workspace: Workspace, values: Mapping[str, Any]) -> list[str]:
    """Write all of `values` to the settings file, or none if one is invalid.

    An empty value restores the default. Return a description of each change, for the audit log.
    """
    old_values = read_editable_settings(workspace)
    changes: dict[str, str | None] = {}
    for name, value in values.items():
        text = "" if value is None else str(value).strip()
        _validate_setting(name, text)
        if text != old_values[name]:
            changes[name] = text or None
    if "plan_at" in changes or "cut_off" in changes:
        new_values = old_values | changes
        _validate_schedule(new_values["plan_at"], new_values["cut_off"])
    if changes:
        workspace.update_settings_file(changes)
    return [
        f"{EDITABLE_SETTING_LABELS[name].lower()} to {text or 'the default'}"
        for name, text in changes.items()
    ]


def _format_raw_value(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _validate_setting(name: str, text: str) -> None:
    if name not in EDITABLE_SETTING_LABELS:
        truncated_name = name[:MAX_ECHOED_NAME_LENGTH]
        raise InputError(
            "unknown_option",
            f"{truncated_name} can be set only in the settings file.",
            option=truncated_name,
        )
    if len(text) > MAX_SETTING_LENGTH or not text.isprintable():
        raise InputError(
            "invalid_option",
            t"{OptionName(name)} must be one line of up to {MAX_SETTING_LENGTH} characters.",
            option=name,
        )
    if not text:
        return
    try:
        OPTIONS[name].parse(text)
    except ValueError as error:
        raise InputError(
            "invalid_option", t"{OptionName(name)} is {text!r}, but {error}.", option=name
        ) from None
    if name == "holidays":  # Only a lookup detects an unknown country. Any date will do.
        get_holidays_by_period(text, Periods("day", np.datetime64("2024-01-01")), 1)


def _validate_schedule(plan_at_text: str | None, cut_off_text: str | None) -> None:
    plan_at = OPTIONS["plan_at"].parse(plan_at_text) if plan_at_text else Settings().plan_at
    cut_off = OPTIONS["cut_off"].parse(cut_off_text or "")
    if plan_at and cut_off and cut_off <= plan_at:
        raise InputError(
            "conflicting_options",
            t"{OptionName('cut_off')} must be later in the day than {OptionName('plan_at')}.",
            option="cut_off",
        )
