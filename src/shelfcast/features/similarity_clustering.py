"""Clustering of the stores, items or markets whose sales do not differ in pairwise tests.

The tests are vectorized over all pairs. Those of `scipy.stats` take a millisecond per pair, and
importing that module would slow every forecast. The test suite checks that both agree.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from shelfcast.arrays import Bools, Floats, Ints
from shelfcast.features.feature_context import Aggregate, AggregateStage, FeatureContext
from shelfcast.features.series_groups import SeriesGrouping

PAIRWISE_TEST_NAMES = ("Student", "Welch", "Mann-Whitney")
# The p-value below which the normality, equal-variance and corrected pairwise tests reject.
SIGNIFICANCE_LEVEL = 0.05
# The conventional bound below which Cliff's delta is negligible.
NEGLIGIBLE_CLIFFS_DELTA = 0.147
# A group is compared only if it was on sale in this many periods.
MIN_COMPARISON_PERIODS = 8
# Only the best-selling groups are compared, because the cost is quadratic.
MAX_COMPARED_GROUPS = 300


@dataclass(frozen=True)
class PairwiseTestResults:
    """The results for each pair of samples, of shape [sample, sample] unless noted."""

    shapiro_p_value: Floats  # [sample]: the Shapiro-Wilk test of normality
    levene_p_value: Floats  # Levene's test, centered on the medians.
    test_index: Ints  # The index in `PAIRWISE_TEST_NAMES` of the test that gave `p_value`.
    p_value: Floats
    corrected_p_value: Floats  # By Holm's method, over all pairs.
    effect_size: Floats  # Cliff's delta: P(the row's value is higher) − P(it is lower).

    @property
    def is_similar(self) -> Bools:
        """The difference is insignificant or negligible; a long history makes any significant."""
        is_negligible = np.abs(self.effect_size) < NEGLIGIBLE_CLIFFS_DELTA
        return (self.corrected_p_value >= SIGNIFICANCE_LEVEL) | is_negligible


@dataclass(frozen=True)
class SimilarityClusters:
    """The clusters of the compared groups, which are sorted by descending mean."""

    group_indices: Ints  # [sample]: the group's global index
    means: Floats  # [sample]: units per period and active series
    pairwise_tests: PairwiseTestResults
    cluster_labels: Ints  # [sample]: numbered from 0, in order of first appearance


def get_comparable_groupings(context: FeatureContext) -> list[SeriesGrouping]:
    """Return those of the store, item and market groupings that have several groups."""
    groupings = context.store_grouping, context.item_grouping, context.market_grouping
    return [grouping for grouping in groupings if grouping.pretest_group_count > 1]


def get_comparison_window(context: FeatureContext) -> int:
    """Return the number of periods that are compared: one year, or two of monthly sales."""
    return max(context.panel.periods.periods_per_year, 24)


def cluster_similar_groups(
    context: FeatureContext, grouping: SeriesGrouping, origin: int
) -> SimilarityClusters:
    """Return the clusters of the groups of `grouping`, by their sales before `origin`."""
    window = slice(max(origin - get_comparison_window(context), 0), origin)
    units, active_counts = (
        sums[window].astype(float)
        for sums in context.get_global_group_sums(grouping, _ACTIVE_SALES)
    )
    group_indices = np.flatnonzero((active_counts > 0).sum(0) >= MIN_COMPARISON_PERIODS)
    by_descending_units = np.argsort(-units[:, group_indices].sum(0), kind="stable")
    group_indices = group_indices[by_descending_units[:MAX_COMPARED_GROUPS]]
    # Units are per active series, so that a larger assortment is not mistaken for a busier store.
    mean_units = units / active_counts.clip(1)
    samples = {
        group: np.sort(mean_units[active_counts[:, group] > 0, group]) for group in group_indices
    }
    # The order depends only on the sales, so that IDs cannot break a tie.
    order = sorted(samples, key=lambda group: (-samples[group].mean(), samples[group].tobytes()))
    test_results = run_pairwise_tests([samples[group] for group in order])
    means = np.array([samples[group].mean() for group in order])
    labels = cluster_by_complete_linkage(test_results)
    return SimilarityClusters(np.array(order, int), means, test_results, labels)


def run_pairwise_tests(samples: list[Floats]) -> PairwiseTestResults:
    """Return the results of the applicable two-sample test for each pair of `samples`.

    That is Student's if both are normal with equal variances, Welch's if both are normal, and
    otherwise Mann-Whitney's.
    """
    if not samples:
        empty_matrix = np.zeros((0, 0))
        return PairwiseTestResults(
            np.zeros(0),
            empty_matrix,
            empty_matrix.astype(int),
            empty_matrix,
            empty_matrix,
            empty_matrix,
        )
    shapiro_p = np.array([compute_shapiro_p_value(sample) for sample in samples])
    # For two samples, Levene's test is Student's test of the absolute deviations from the medians.
    levene_p, _ = _run_t_tests([np.abs(sample - np.median(sample)) for sample in samples])
    mann_whitney_p, effect_size = _run_mann_whitney_tests(samples)
    is_normal = shapiro_p >= SIGNIFICANCE_LEVEL
    t_test_index = np.where(levene_p >= SIGNIFICANCE_LEVEL, 0, 1)
    test_index = np.where(is_normal[:, None] & is_normal, t_test_index, 2)
    p_values = np.choose(test_index, [*_run_t_tests(samples), mann_whitney_p])
    pair_indices = np.triu_indices(len(samples), 1)
    corrected_p = np.ones_like(p_values)
    corrected_p[pair_indices] = apply_holm_correction(p_values[pair_indices])
    corrected_p.T[pair_indices] = corrected_p[pair_indices]
    return PairwiseTestResults(shapiro_p, levene_p, test_index, p_values, corrected_p, effect_size)


def cluster_by_complete_linkage(test_results: PairwiseTestResults) -> Ints:
    """Return cluster labels [sample]. The closest clusters merge while all pairs are similar."""
    distances = np.where(test_results.is_similar, np.abs(test_results.effect_size), np.inf)
    np.fill_diagonal(distances, np.inf)
    labels = np.arange(len(distances))
    while distances.min(initial=np.inf) < np.inf:
        target, source = sorted(divmod(int(distances.argmin()), len(distances)))
        labels[labels == source] = target
        distances[target] = distances[:, target] = np.maximum(distances[target], distances[source])
        distances[source] = distances[:, source] = np.inf
    return np.unique(labels, return_inverse=True)[1]


def apply_holm_correction(p_values: Floats) -> Floats:
    """Return `p_values` adjusted by Holm's step-down method.

    The smallest of n is multiplied by n, the next by n − 1, and so on, preserving their order.

    >>> apply_holm_correction(np.array([0.04, 0.01, 0.03]))
    array([0.06, 0.03, 0.06])
    """
    order = np.argsort(p_values)
    multipliers = np.arange(len(p_values), 0, -1)
    corrected = np.empty_like(p_values)
    corrected[order] = np.maximum.accumulate(p_values[order] * multipliers).clip(max=1)
    return corrected


def compute_shapiro_p_value(sample: Floats) -> float:
    """Return the Shapiro-Wilk p-value of at least 6 values, by Royston's approximation."""
    values, size = np.sort(sample), len(sample)
    if values[0] == values[-1]:
        return 0.0
    normal_scores = special.ndtri((np.arange(1, size + 1) - 0.375) / (size + 0.25))
    tail_weights = normal_scores[-2:] / np.linalg.norm(normal_scores) + [
        np.polyval([-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0], size**-0.5),
        np.polyval([-2.706056, 4.434685, -2.071190, -0.147981, 0.221157, 0], size**-0.5),
    ]
    inner_scores = normal_scores[2:-2]
    inner_scale = np.sqrt((1 - 2 * tail_weights @ tail_weights) / (inner_scores @ inner_scores))
    weights = np.concatenate([-tail_weights[::-1], inner_scores * inner_scale, tail_weights])
    deviations = values - values.mean()
    w_statistic = (weights @ deviations) ** 2 / (deviations @ deviations)
    statistic = np.log(max(1 - w_statistic, 1e-300))
    if size > 11:
        mean = np.polyval([0.0038915, -0.083751, -0.31082, -1.5861], np.log(size))
        log_scale = np.polyval([0.0030302, -0.082676, -0.4803], np.log(size))
    else:
        statistic = -np.log(0.459 * size - 2.273 - statistic)
        mean = np.polyval([-0.0006714, 0.025054, -0.39978, 0.544], size)
        log_scale = np.polyval([-0.0020322, 0.062767, -0.77857, 1.3822], size)
    return float(special.ndtr((mean - statistic) / np.exp(log_scale)))


def _sum_pairwise(values: Floats) -> Floats:
    return values[:, None] + values


def _run_t_tests(samples: list[Floats]) -> tuple[Floats, Floats]:
    """Return [sample, sample]: the two-sided p-values of Student's and of Welch's test."""
    sizes, means, variances = np.array(
        [(len(sample), sample.mean(), sample.var(ddof=1)) for sample in samples]
    ).T
    differences = np.abs(means[:, None] - means)

    def compute_p_values(degrees_of_freedom: Floats, squared_error: Floats) -> Floats:
        p_values = 2 * special.stdtr(degrees_of_freedom, -differences / np.sqrt(squared_error))
        return np.where(squared_error > 0, p_values, differences == 0)

    with np.errstate(invalid="ignore", divide="ignore"):
        student_df = _sum_pairwise(sizes - 1)
        pooled_variance = _sum_pairwise((sizes - 1) * variances) / student_df
        welch_variance = _sum_pairwise(variances / sizes)
        welch_df = welch_variance**2 / _sum_pairwise((variances / sizes) ** 2 / (sizes - 1))
        return (
            compute_p_values(student_df, pooled_variance * _sum_pairwise(1 / sizes)),
            compute_p_values(welch_df, welch_variance),
        )


def _run_mann_whitney_tests(samples: list[Floats]) -> tuple[Floats, Floats]:
    """Return [sample, sample]: two-sided p-values, and Cliff's delta.

    The p-values use the normal approximation, corrected for ties and for continuity.
    """
    sizes = np.array([len(sample) for sample in samples])
    starts = sizes.cumsum() - sizes
    distinct_values, codes = np.unique(np.concatenate(samples), return_inverse=True)
    codes_by_sample = np.split(codes, starts[1:])
    multiplicities = np.concatenate(
        [np.bincount(sample_codes).take(sample_codes) for sample_codes in codes_by_sample]
    )
    u_statistics, tie_products = np.zeros((2, len(sizes), len(sizes)))
    for column, sample_codes in enumerate(codes_by_sample):
        counts = np.bincount(sample_codes, minlength=len(distinct_values))
        midranks = counts.cumsum() - counts / 2
        u_statistics[:, column] = np.add.reduceat(midranks.take(codes), starts)
        tie_products[:, column] = np.add.reduceat(counts.take(codes) * multiplicities, starts)
    # With a and b as the counts of a value in two samples, `tie_products` is Σa²b, and the tie
    # correction needs Σ(a + b)³.
    cubes = tie_products.diagonal()
    total_size, pair_count = sizes[:, None] + sizes, sizes[:, None] * sizes
    tie_term = cubes[:, None] + cubes + 3 * (tie_products + tie_products.T) - total_size
    variance = pair_count / 12 * (total_size + 1 - tie_term / (total_size * (total_size - 1)))
    centered_u = u_statistics - pair_count / 2
    z_scores = (0.5 - np.abs(centered_u)) / np.sqrt(variance.clip(1e-12))
    return (2 * special.ndtr(z_scores)).clip(max=1), 2 * centered_u / pair_count


def _compute_active_sales(context: FeatureContext) -> tuple[Floats, Bools]:
    is_active = context.activity.is_active
    return np.where(is_active, context.panel.units, 0), is_active


_ACTIVE_SALES = Aggregate(_compute_active_sales, AggregateStage.BASE)
