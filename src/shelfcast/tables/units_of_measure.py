"""Conversion between the units of mass, volume and count that recipes use."""

import re
from functools import cache
from typing import Any

lazy import pint

DEFAULT_COUNT_UNIT = "each"

# The number of pieces in each unit of count.
COUNT_UNIT_SIZES = {
    **dict.fromkeys(("each", "ea", "pc", "pcs", "piece", "unit", "x", "ct", "count", "stk"), 1),
    **dict.fromkeys(("portion", "serving"), 1),
    **dict.fromkeys(("dozen", "doz", "dz"), 12),
}

UNIT_ALIASES = {
    "gr": "g",
    "gm": "g",
    "gramme": "g",
    "kilo": "kg",
    "kilogramme": "kg",
    "ltr": "l",
    "lt": "l",
    "fl oz": "floz",
    "fluid ounce": "floz",
    "tbs": "tbsp",
    "#": "lb",
    "c": "cup",
}

PLURAL_SUFFIX_PATTERN = r"(?<=ch|sh)es$|(?<=x)es$|(?<=\w[^s])s$"

# These are the only abbreviations whose case is significant.
SPOON_ABBREVIATIONS = {"T": "tbsp", "t": "tsp"}

# Pint defines a bag as 94 pounds and a pinch as a length, so only these units are taken from it.
SUPPORTED_PINT_UNITS = (
    "milligram",
    "gram",
    "kilogram",
    "ounce",
    "pound",
    "milliliter",
    "centiliter",
    "deciliter",
    "liter",
    "teaspoon",
    "tablespoon",
    "fluid_ounce",
    "cup",
    "pint",
    "quart",
    "gallon",
    "imperial_fluid_ounce",
    "imperial_pint",
    "imperial_quart",
    "imperial_gallon",
)


def normalize_unit(unit: str) -> str:
    """Return the canonical spelling of `unit`: lower case, singular, and with aliases resolved.

    >>> [normalize_unit(unit) for unit in (" Fl. Oz ", "Bunches", "KGS", "pcs")]
    ['floz', 'bunch', 'kg', 'pc']
    """
    text = SPOON_ABBREVIATIONS.get(unit) or " ".join(unit.lower().replace(".", " ").split())
    text = UNIT_ALIASES.get(text) or re.sub(PLURAL_SUFFIX_PATTERN, "", text)
    return UNIT_ALIASES.get(text, text)


@cache
def _get_unit_registry() -> Any:
    return pint.UnitRegistry()


@cache
def _parse_pint_quantity(unit: str) -> Any:
    """Return one `unit` as a Pint quantity, or None for a non-standard unit such as a clove."""
    identifier = unit.replace(" ", "_")
    if not identifier.isidentifier():
        return None
    registry = _get_unit_registry()
    for prefix, base_unit, _ in registry.parse_unit_name(identifier):
        if prefix + base_unit in SUPPORTED_PINT_UNITS:
            return registry.Quantity(1.0, prefix + base_unit)
    return None


def get_conversion_ratio(source_unit: str, target_unit: str) -> float | None:
    """Return the number of `target_unit` in one `source_unit`, or None if they do not convert.

    >>> get_conversion_ratio("dozen", "pcs"), get_conversion_ratio("cloves", "Clove")
    (12.0, 1.0)
    """
    source_unit, target_unit = normalize_unit(source_unit), normalize_unit(target_unit)
    if source_unit == target_unit:
        return 1.0
    if source_unit in COUNT_UNIT_SIZES and target_unit in COUNT_UNIT_SIZES:
        return COUNT_UNIT_SIZES[source_unit] / COUNT_UNIT_SIZES[target_unit]
    if source_unit in COUNT_UNIT_SIZES or target_unit in COUNT_UNIT_SIZES:
        return None
    source, target = _parse_pint_quantity(source_unit), _parse_pint_quantity(target_unit)
    if source is None or target is None or not source.is_compatible_with(target):
        return None
    return float(source.m_as(target.units))


def estimate_unit_grams(unit: str) -> float | None:
    """Return the grams in one `unit`, at 1 g/ml for a volume. Other kinds of unit give None."""
    return get_conversion_ratio(unit, "g") or get_conversion_ratio(unit, "ml")
