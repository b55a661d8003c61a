"""The pairwise tests, compared with SciPy and statsmodels, and the clusters formed from them."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support.factories import make_poisson_sales

import shelfcast
from shelfcast.features.similarity_clustering import (
    PAIRWISE_TEST_NAMES,
    cluster_by_complete_linkage,
    compute_shapiro_p_value,
    run_pairwise_tests,
)

SEEDS = st.integers(0, 2**32)


@pytest.fixture
def samples(rng):
    """Return three normal samples, two Poisson samples and one gamma sample."""
    normal_samples = [rng.normal(20, scale, size) for scale, size in ((2, 60), (2, 45), (7, 80))]
    count_samples = [rng.poisson(2, 90).astype(float), rng.poisson(2.5, 70).astype(float)]
    return [*normal_samples, *count_samples, rng.gamma(1, 20, 50)]


def run_scipy_test(first, second):
    """Return the name and the p-value of the test that applies to two samples."""
    if min(stats.shapiro(first).pvalue, stats.shapiro(second).pvalue) < 0.05:
        return "Mann-Whitney", stats.mannwhitneyu(first, second, method="asymptotic").pvalue
    has_equal_variance = stats.levene(first, second).pvalue >= 0.05
    p_value = stats.ttest_ind(first, second, equal_var=has_equal_variance).pvalue
    return ("Student" if has_equal_variance else "Welch"), p_value


def draw_shifted_samples(seed):
    """Return seven normal samples with unit variance and random means between 0 and 2."""
    rng = np.random.default_rng(seed)
    return [rng.normal(rng.uniform(0, 2), 1, size) for size in (47, 53, 59, 61, 67, 71, 73)]


def build_same_cluster_mask(samples):
    """Return [sample, sample]: whether two of `samples` are in the same cluster."""
    labels = cluster_by_complete_linkage(run_pairwise_tests(samples))
    return labels[:, None] == labels


@pytest.mark.parametrize("size", [8, 11, 12, 40, 364])
def test_shapiro_p_value_matches_scipy(rng, size):
    for sample in (rng.normal(5, 2, size), rng.gamma(4, 1, size), rng.poisson(3, size) * 1.0):
        assert compute_shapiro_p_value(sample) == approx(stats.shapiro(sample).pvalue, rel=1e-4)


def test_pairwise_tests_match_scipy(samples):
    results, test_names = run_pairwise_tests(samples), set()
    for row, column in combinations(range(len(samples)), 2):
        expected_name, expected_p_value = run_scipy_test(samples[row], samples[column])
        expected_levene = stats.levene(samples[row], samples[column]).pvalue
        assert PAIRWISE_TEST_NAMES[results.test_index[row, column]] == expected_name
        assert results.levene_p_value[row, column] == approx(expected_levene, rel=1e-6)
        assert results.p_value[row, column] == approx(expected_p_value, rel=1e-6)
        test_names.add(expected_name)
    assert test_names == set(PAIRWISE_TEST_NAMES)


def test_effect_size_is_cliffs_delta(samples):
    effect_size = run_pairwise_tests(samples).effect_size
    for row, column in combinations(range(len(samples)), 2):
        expected = np.sign(samples[row][:, None] - samples[column]).mean()
        assert effect_size[row, column] == approx(expected)


def test_corrected_p_values_match_statsmodels(samples):
    p_values = [run_scipy_test(*pair)[1] for pair in combinations(samples, 2)]
    corrected = run_pairwise_tests(samples).corrected_p_value[np.triu_indices(len(samples), 1)]
    assert corrected == approx(multipletests(p_values, method="holm")[1], rel=1e-6)


def test_clustering_merges_constant_samples_only_if_equal():
    results = run_pairwise_tests([np.full(20, 5.0), np.full(30, 5.0), np.full(20, 6.0)])
    assert cluster_by_complete_linkage(results).tolist() == [0, 0, 1]


@given(SEEDS)
def test_clusters_contain_only_similar_pairs(seed):
    samples = draw_shifted_samples(seed)
    assert run_pairwise_tests(samples).is_similar[build_same_cluster_mask(samples)].all()


@given(SEEDS, st.permutations(range(7)))
def test_clusters_do_not_depend_on_sample_order(seed, order):
    samples = draw_shifted_samples(seed)
    expected = build_same_cluster_mask(samples)[np.ix_(order, order)]
    assert np.array_equal(build_same_cluster_mask([samples[index] for index in order]), expected)


def test_clusters_do_not_depend_on_store_ids(rng):
    sales = pl.concat(
        make_poisson_sales(rng, (8 + index / 2,), 60, f"s{index}") for index in range(9)
    )
    swapped_ids = {f"s{index}": f"s{8 - index}" for index in range(9)}
    renamed_sales = sales.with_columns(pl.col("store").replace(swapped_ids))
    expected = shelfcast.explore(sales, quiet=True).tables["groups"]
    actual = shelfcast.explore(renamed_sales, quiet=True).tables["groups"]
    assert 1 < expected["group"].n_unique() < 9
    assert actual.with_columns(pl.col("name").replace(swapped_ids)).equals(expected)
