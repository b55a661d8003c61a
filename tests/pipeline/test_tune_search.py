"""The search of tune, its time budget and the settings file that it writes."""

import itertools

import polars as pl
import pytest
from pytest import approx
from support.analysis_sales import TUNE_HISTORY_DAYS, TUNE_OPTIONS, make_promoted_sales
from support.factories import get_date

import shelfcast
from shelfcast import models
from shelfcast.analysis.tuning import deadline, search
from shelfcast.cli import main
from shelfcast.config import Settings, load_settings
from shelfcast.config.declaration import COMMAND_SUMMARIES
from shelfcast.export.tuned_settings import format_settings_toml
from shelfcast.pipeline.commands import tune as tune_pipeline

# These initial settings omit the feature family that reads the promotion.
SUBOPTIMAL_OPTIONS = {
    "features": [family for family in Settings().features if family != "known"],
    "known": "promo",
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def tuned_path(input_directory, tmp_path_factory):
    """The file that the command writes, in another directory than its inputs."""
    make_promoted_sales().write_csv(input_directory / "sales.csv")
    document = {"sales": "sales.csv", **SUBOPTIMAL_OPTIONS, **TUNE_OPTIONS, "plan": {"out": "plan"}}
    settings_path = input_directory / "chain.toml"
    settings_path.write_text(format_settings_toml("Generated.", document))
    output_path = tmp_path_factory.mktemp("outputs") / "new" / "tuned.toml"
    options = ["--trials", "2", "--score", "smape", "--out", str(output_path)]
    assert main(["tune", "--settings", str(settings_path), *options]) == 0
    return output_path


def test_tuned_file_reports_requested_metric(tuned_path):
    assert "it took SMAPE from" in tuned_path.read_text().replace("\n# ", " ")


def test_tuned_file_loads_for_every_command(tuned_path):
    for command_name in COMMAND_SUMMARIES:
        assert load_settings(command_name, {"settings": tuned_path}).threads == 1


def test_tuned_file_preserves_relative_paths(tuned_path, input_directory):
    settings = load_settings("plan", {"settings": tuned_path})
    assert settings.out.resolve() == input_directory / "plan"


def test_tuned_file_enables_promotion_features(tuned_path):
    assert "known" in load_settings("plan", {"settings": tuned_path}).features
    future = make_promoted_sales().filter(date=get_date(-1)).drop("units")
    future = future.with_columns(date=get_date(0), promo=pl.Series([0, 1, 0]))
    forecast = shelfcast.forecast(settings=tuned_path, future=future, horizon=1)
    assert forecast["mean"].to_list() == approx([30, 60, 30], rel=0.2)


@pytest.fixture(scope="module")
def stable_result():
    return shelfcast.tune(make_promoted_sales(), trials=2, **SUBOPTIMAL_OPTIONS, **TUNE_OPTIONS)


@pytest.fixture(scope="module")
def shifted_result():
    """The result if promotions have no effect in the holdout."""
    sales = make_promoted_sales(effective_days=TUNE_HISTORY_DAYS - 21)
    return shelfcast.tune(sales, trials=2, **SUBOPTIMAL_OPTIONS, **TUNE_OPTIONS)


def test_search_is_independent_of_holdout(stable_result, shifted_result):
    assert stable_result.trials.drop("seconds").equals(shifted_result.trials.drop("seconds"))


def test_tune_accepts_settings_that_improve_holdout(stable_result):
    assert stable_result.won
    assert stable_result.after < 0.6 * stable_result.before


def test_tune_rejects_settings_that_worsen_holdout(shifted_result):
    assert not shifted_result.won
    assert shifted_result.after > shifted_result.before
    assert "known" not in shifted_result.settings["features"]


def test_search_prunes_poor_trials():
    trials = shelfcast.tune(make_promoted_sales(), trials=7, known="promo", **TUNE_OPTIONS).trials
    assert trials["number"].to_list() == list(range(8))
    assert "pruned" in trials["state"]


def test_interrupted_search_validates_best_trial(tmp_path, monkeypatch):
    output_path = tmp_path / "tuned.toml"
    original_fit = models.fit
    intermediate_texts = []

    def has_improved_settings():
        options = {"settings": output_path, "sales": "any.csv"}
        return output_path.exists() and "known" in load_settings("fit", options).features

    def fit_or_interrupt(context, horizon, settings, log):
        if not intermediate_texts and has_improved_settings():
            intermediate_texts.append(output_path.read_text())
            raise KeyboardInterrupt
        return original_fit(context, horizon, settings, log)

    monkeypatch.setattr(models, "fit", fit_or_interrupt)
    result = shelfcast.tune(
        make_promoted_sales(), trials=9, out=output_path, **SUBOPTIMAL_OPTIONS, **TUNE_OPTIONS
    )
    assert "not checked" in intermediate_texts[0]
    assert result.won
    assert len(result.trials) == 2
    assert "not checked" not in output_path.read_text()
    assert has_improved_settings()


def run_tune_with_fake_clock(monkeypatch, get_fit_seconds, **options):
    """Return the result of a search with a budget of 20 seconds, and the seconds that it took.

    Only fits advance the clock, each by `get_fit_seconds(fit_index, settings)`.
    """
    fit_durations = []
    for module in (deadline, search, tune_pipeline):
        monkeypatch.setattr(module, "monotonic", lambda: sum(fit_durations))
    original_fit = models.fit

    def fit_and_advance_clock(context, horizon, settings, log):
        fit_durations.append(get_fit_seconds(len(fit_durations), settings))
        return original_fit(context, horizon, settings, log)

    monkeypatch.setattr(models, "fit", fit_and_advance_clock)
    result = shelfcast.tune(make_promoted_sales(), **TUNE_OPTIONS | {"budget": 20}, **options)
    return result, sum(fit_durations)


def test_tune_stops_before_baseline_fit_that_would_exceed_budget(monkeypatch):
    result, elapsed_seconds = run_tune_with_fake_clock(monkeypatch, lambda *_: 8)
    assert "ran out" in result.verdict
    assert not result.won
    assert 15 < elapsed_seconds <= 21


def test_tune_discards_trials_that_are_much_slower_than_baseline(monkeypatch):
    result, elapsed_seconds = run_tune_with_fake_clock(
        monkeypatch, lambda fit_index, _: 1 if fit_index < 3 else 5.25
    )
    assert "Nothing did better" in result.verdict
    assert not result.won
    assert set(result.trials["state"][1:]) == {"stopped"}
    assert 15 < elapsed_seconds <= 21


def test_tune_interrupts_fit_that_would_never_end(monkeypatch):
    """Each look at the clock takes a second, so the first fit alone would exceed the budget."""
    clock = itertools.count()
    for module in (deadline, search, tune_pipeline):
        monkeypatch.setattr(module, "monotonic", lambda: next(clock))
    completed_fits = []
    original_fit = models.fit

    def fit_and_record(*arguments):
        completed_fits.append(original_fit(*arguments))
        return completed_fits[-1]

    monkeypatch.setattr(models, "fit", fit_and_record)
    result = shelfcast.tune(make_promoted_sales(), **TUNE_OPTIONS | {"budget": 4})
    assert "ran out" in result.verdict
    assert completed_fits == []


def test_tune_reserves_time_for_holdout(monkeypatch):
    result, elapsed_seconds = run_tune_with_fake_clock(
        monkeypatch, lambda _, settings: settings.sample / 1000, **SUBOPTIMAL_OPTIONS
    )
    assert result.won
    assert 15 < elapsed_seconds <= 21


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "tuned.csv"}, r"must be a \.toml file"),
        ({"out": "chain.toml", "settings": "chain.toml"}, "would be replaced"),
        ({"model": "seasonal-naive"}, "only the default model"),
        ({"score": "bias"}, "must be one of wql"),
    ],
)
def test_tune_rejects_invalid_option(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chain.toml").write_text("seed = 1\n")
    with pytest.raises(shelfcast.InputError, match=message):
        shelfcast.tune(make_promoted_sales(), **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["seed = 1\n"]


def test_tune_without_extra_names_install_command(monkeypatch):
    monkeypatch.setattr("shelfcast.optional_dependencies.find_spec", lambda name: None)
    with pytest.raises(shelfcast.InputError, match=r'pip install "\.\[tune\]"'):
        shelfcast.tune(make_promoted_sales())
