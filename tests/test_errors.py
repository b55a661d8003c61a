"""An error's fields, and its wording for each interface."""

import pickle
import re
from pathlib import Path
from typing import get_args

import pytest
from support.factories import make_sales

import shelfcast
from shelfcast.cli.error_messages import format_error
from shelfcast.errors import CommandName, ErrorCode, InputError, OptionName

ROOT = Path(__file__).parents[1]


@pytest.fixture
def error():
    cell = "--fill-rate {x}"
    return InputError(
        "invalid_value",
        t"{cell!r} is above {1234.5:,.0f}.",
        source=Path("sales.csv"),
        row=7,
        column="units",
        option="start",
        hint=t"Give {OptionName('start', '2025-03-01')} to {CommandName('replay')}.",
    )


def test_python_wording_names_keywords(error):
    assert str(error) == (
        "sales.csv, row 7, column units: '--fill-rate {x}' is above 1,234. "
        "Give `start='2025-03-01'` to `shelfcast.replay()`."
    )


def test_command_wording_names_flags(error):
    assert format_error(error) == (
        "shelfcast: sales.csv, row 7, column units: '--fill-rate {x}' is above 1,234. "
        "Give --from 2025-03-01 to shelfcast replay."
    )


def test_pickle_keeps_fields_and_text(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), vars(restored), str(restored)) == (InputError, vars(error), str(error))


def test_invalid_option_carries_code_and_option():
    with pytest.raises(InputError) as error_info:
        shelfcast.forecast(make_sales([5] * 30), horizon=0)
    assert (error_info.value.code, error_info.value.option) == ("invalid_option", "horizon")
    assert "--" not in str(error_info.value)


def test_reference_lists_every_code():
    page = (ROOT / "docs/reference/errors.md").read_text(encoding="utf-8")
    code_table = page.partition("## Codes")[2]
    documented_codes = re.findall(r"^\| `(\w+)` \|", code_table, re.MULTILINE)
    assert documented_codes == list(get_args(ErrorCode.__value__))
