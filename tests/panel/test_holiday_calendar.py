"""Validation of the holiday region."""

import pytest
from support.file_formats import build_panel_and_log
from support.panel_data import SALES

from shelfcast import InputError


def test_unknown_holiday_region_is_rejected():
    with pytest.raises(InputError, match=r"Atlantis.*not a known region") as raised:
        build_panel_and_log(SALES, holidays="Atlantis")
    assert (raised.value.code, raised.value.option) == ("invalid_option", "holidays")
