"""The warning of `forecast` about a covariate that never changed in the past."""

from support.factories import get_date, make_poisson_sales


def test_forecast_warns_of_first_promotion(rng, run_command, tmp_path):
    sales_path, offers_path = tmp_path / "sales.csv", tmp_path / "offers.csv"
    make_poisson_sales(rng, [9], 30).write_csv(sales_path)
    offers_path.write_text(f"item,from,to,promotion\na,{get_date(1)},{get_date(2)},1\n")
    output = run_command("forecast", sales_path, "--join", offers_path, "--out", "-")
    assert "Check: The sales show no change in promotion" in output.err
