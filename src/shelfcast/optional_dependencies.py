"""Checks for the packages of shelfcast's extras, which only some commands and models need."""

import sys
from importlib.util import find_spec
from string.templatelib import Template

from shelfcast.errors import InputError, Reference

MODULE_BY_EXTRA = {
    "neural": "torch",
    "chronos": "chronos",
    "tune": "optuna",
    "sql": "sqlalchemy",
    "cluster": "distributed",
}
EXTRA_BY_MODEL = {
    "tcn": "neural",
    "tcn-channels": "neural",
    "lstm": "neural",
    "mlp": "neural",
    "chronos": "chronos",
}


def require_extra(extra: str, required_by: str | Template | Reference) -> None:
    """Raise `InputError` if `extra` is not installed.

    `required_by` is the subject of the message: text, an `OptionName` or a `CommandName`.
    """
    if find_spec(MODULE_BY_EXTRA[extra]) is not None:
        return
    interpreter = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    raise InputError(
        "missing_dependency",
        t"{required_by} needs the {extra} extra, which is not installed.",
        hint=f'In the directory of shelfcast, run: {interpreter} -m pip install ".[{extra}]"',
    )


def require_model_extras(model: str) -> None:
    """Raise `InputError` if `model`, or a member of that blend, lacks an extra."""
    for name in model.split("+"):
        if name in EXTRA_BY_MODEL:
            require_extra(EXTRA_BY_MODEL[name], f"The {name} model")
