"""The bounds of the hyperparameter search."""

import pytest

from shelfcast.analysis.tuning.search_space import SearchSpace
from shelfcast.config import Settings
from shelfcast.config.models import FEATURE_FAMILIES
from shelfcast.config.settings import OPTIONS

EXTREME_SETTINGS = Settings(sample=1000, shrinkage=0.9, leaves=2, features=FEATURE_FAMILIES)


@pytest.mark.parametrize("settings", [Settings(), EXTREME_SETTINGS], ids=["default", "extreme"])
def test_compute_bounds_returns_valid_range_around_initial_value(settings):
    search_space = SearchSpace(settings, {})
    assert {"sample", "shrinkage", "leaves"} <= search_space.numeric_options.keys()
    for name, initial_value in search_space.numeric_options.items():
        low, high = map(OPTIONS[name].parse, search_space.compute_bounds(name))
        assert low <= initial_value <= high
        assert low < high
