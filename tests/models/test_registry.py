"""The selection of a model by its name, and the libraries that the choice requires."""

import subprocess
import sys

import pytest
from support.factories import make_poisson_sales

import shelfcast
from shelfcast import InputError, optional_dependencies


@pytest.mark.parametrize(("model", "extra"), [("lightgbm+tcn", "neural"), ("chronos", "chronos")])
def test_fit_names_install_command_of_missing_extra(model, extra, monkeypatch, rng):
    monkeypatch.setattr(optional_dependencies, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        shelfcast.forecast(make_poisson_sales(rng, [10]), model=model, quiet=True)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"model": "prophet"}, "must be one of lightgbm"),
        ({"model": "tcn+"}, "or a blend"),
        ({"layers": "16,x"}, "such as 16,4"),
        ({"dropout": 20}, "write 0.2"),
    ],
)
def test_invalid_model_option_error_shows_valid_value(options, expected_message, rng):
    with pytest.raises(InputError, match=expected_message):
        shelfcast.forecast(make_poisson_sales(rng, [10]), quiet=True, **options)


def test_fit_rejects_several_models_and_suggests_blend(rng):
    with pytest.raises(InputError, match=r"only .*backtest.* compares") as raised:
        shelfcast.forecast(make_poisson_sales(rng, [10]), model=["mlp", "tcn"], quiet=True)
    assert (raised.value.code, raised.value.option) == ("invalid_option", "model")
    assert "mlp+tcn" in raised.value.hint


def test_default_and_linear_models_do_not_import_torch(tmp_path, rng):
    make_poisson_sales(rng, [10], day_count=60).write_csv(tmp_path / "sales.csv")
    script = (
        "import sys, shelfcast; shelfcast.backtest('sales.csv', model='lightgbm+linear');"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
