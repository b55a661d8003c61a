"""The files of the default synthetic retailer."""

import polars as pl

from shelfcast.synthetic.input_files import generate_retailer_files


def test_default_retailer_has_documented_size():
    content = generate_retailer_files()["true_demand.csv"]
    demand = pl.read_csv(content, schema_overrides={"store": pl.String, "item": pl.String})
    assert (demand["store"].n_unique(), demand["item"].n_unique()) == (47, 46)
    assert 270_000 < len(demand) < 310_000
    assert (demand["units"] <= 5).mean() > 0.85
    menu_sizes = demand.group_by("date").agg(pl.n_unique("item"))["item"]
    assert menu_sizes.is_between(10, 16).all()
