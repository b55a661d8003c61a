"""Parsing of the markdown columns of the products table."""

import pytest
from support.factories import make_products, make_sales
from support.ingest_harness import assert_input_error

import shelfcast
from shelfcast.ingest.markdown_columns import parse_markdown_depths


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("25%,50%", [0.25, 0.5]),
        ("25,50%", [0.25, 0.5]),
        ("0.3,0.5", [0.3, 0.5]),
        ("0,3; 0,5", [0.3, 0.5]),
        ("0%, 30% or 50%", [0.3, 0.5]),
        ("0,30%", [0.3]),
        ("-", []),
    ],
)
def test_parse_markdown_depths_accepts_common_notations(text, expected):
    assert parse_markdown_depths(text) == expected


@pytest.mark.parametrize("text", ["100%", "half", "30"])
def test_parse_markdown_depths_returns_none_for_invalid_text(text):
    assert parse_markdown_depths(text) is None


def test_full_price_days_requires_markdown_depth():
    products = make_products(full_price_days=1)
    with assert_input_error("invalid_value", "requires a markdown depth", column="full_price_days"):
        shelfcast.order(make_sales([5] * 30), products, model="linear", quiet=True, threads=1)
