import pytest

from shelfcast.tables.units_of_measure import get_conversion_ratio


@pytest.mark.parametrize(
    ("source_unit", "target_unit", "expected"),
    [
        ("KG", "grams", 1000),
        ("lbs", "g", 453.59237),
        ("Tbsp.", "tsp", 3),
        ("Litres", "mL", 1000),
        ("gr", "kg", 0.001),
        ("fl oz", "cups", 1 / 8),
        ("doz", "pcs", 12),
        ("bunches", "bunch", 1),
    ],
)
def test_conversion_ratio_recognizes_culinary_units(source_unit, target_unit, expected):
    assert get_conversion_ratio(source_unit, target_unit) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("source_unit", "target_unit"), [("g", "ml"), ("bag", "kg"), ("pinch", "g"), ("pc", "kg")]
)
def test_conversion_ratio_is_none_for_incompatible_units(source_unit, target_unit):
    assert get_conversion_ratio(source_unit, target_unit) is None
