"""Estimation of the substitution rate and the markdown lift, with confidence intervals.

A series sells out on a busy day, when its substitutes sell well anyway. The regressor is therefore
not the observed stockout, but the lost demand that was expected from the opening inventory.
Likewise, a markdown is judged by the units that the regular demand was expected to leave. Both
responses are fitted to the sales of the well-stocked series by weighted Gauss-Newton iterations,
controlling for everything else that was known in advance about the day's demand.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from shelfcast.analysis.review.response_dataset import ResponseDataset
from shelfcast.analysis.review.response_model import (
    MARKDOWN_LIFT_INDEX,
    SUBSTITUTION_INDEX,
    ResponseFit,
    compute_induced_sales,
)
from shelfcast.arrays import Floats, Ints
from shelfcast.config.shoppers import MAX_MARKDOWN_RESPONSE
from shelfcast.inventory.markdown_history import MarkdownResponse

# The nominal coverage of the two-sided confidence intervals.
RESPONSE_CONFIDENCE_LEVEL = 0.9
# An estimate needs information from at least this effective number of days.
MIN_EFFECTIVE_CLUSTERS = 3
GAUSS_NEWTON_ITERATIONS = 6
INITIAL_OVERDISPERSION = 0.1


class ResponseParameter(NamedTuple):
    """One response's coefficient, and the error that no amount of data removes.

    That error arises because the demand is itself estimated. It is a standard deviation that is
    linear in the response, and was measured on synthetic chains other than the benchmark's.
    """

    coefficient_index: int
    max_value: float
    base_error: float
    error_per_unit: float


SUBSTITUTION_RATE = ResponseParameter(SUBSTITUTION_INDEX, 1, 0.05, 0.15)
MARKDOWN_LIFT = ResponseParameter(MARKDOWN_LIFT_INDEX, MAX_MARKDOWN_RESPONSE, 0.08, 0.04)


class ResponseInterval(NamedTuple):
    """The estimate of a response parameter, with its confidence interval."""

    estimate: float
    low: float
    high: float
    sampling_margin: float  # The half-width due to sampling error alone, ignoring the bounds.


def estimate_customer_response(
    dataset: ResponseDataset, assumed_response: MarkdownResponse
) -> tuple[ResponseInterval | None, ResponseInterval | None]:
    """Return the substitution rate and the markdown lift; None where `dataset` is uninformative.

    `assumed_response` gives the fraction of customers who take the freshest unit.
    """
    coefficients = np.zeros(dataset.covariates.shape[1] + 3)
    overdispersion = INITIAL_OVERDISPERSION
    # This ridge penalty only keeps each step finite.
    penalties = np.r_[np.ones(len(coefficients) - 2), 0.1, 0.01]
    for _ in range(GAUSS_NEWTON_ITERATIONS):
        fit = ResponseFit.from_coefficients(dataset, coefficients, overdispersion, assumed_response)
        weighted_jacobian = fit.jacobian.T * fit.weights
        hessian = weighted_jacobian @ fit.jacobian + np.diag(penalties)
        gradient = weighted_jacobian @ fit.residuals - penalties * coefficients
        coefficients += np.linalg.solve(hessian, gradient)
        responses = coefficients[SUBSTITUTION_INDEX:]
        coefficients[SUBSTITUTION_INDEX:] = responses.clip((-1, -0.5), (2, MAX_MARKDOWN_RESPONSE))
        overdispersion = _update_overdispersion(dataset, fit)
    fit = ResponseFit.from_coefficients(dataset, coefficients, overdispersion, assumed_response)

    def predict_substitution_sales(rate: float) -> Floats:
        return rate * fit.jacobian[:, SUBSTITUTION_INDEX]

    def predict_induced_sales(lift: float) -> Floats:
        return compute_induced_sales(dataset, fit.demand, lift, assumed_response).sales

    return (
        _invert_score_test(
            dataset, fit, coefficients, SUBSTITUTION_RATE, predict_substitution_sales
        ),
        _invert_score_test(dataset, fit, coefficients, MARKDOWN_LIFT, predict_induced_sales),
    )


def _update_overdispersion(dataset: ResponseDataset, fit: ResponseFit) -> float:
    """Return the next moment estimate, from the observations that could hardly sell out."""
    mean = fit.demand.primary_mean
    is_well_stocked = dataset.stock > mean + 2.5 * np.sqrt(fit.variance)
    is_usable = is_well_stocked & (dataset.markdown_history["units"] == 0)
    weights = np.where(is_usable, (mean / fit.variance) ** 2, 0)
    # Residuals are capped at five standard deviations.
    excess_variance = np.minimum(fit.residuals**2, 25 * fit.variance) - fit.variance
    step = weights @ excess_variance / (weights @ mean**2 + 10)
    return float(np.clip(fit.demand.overdispersion + step, 1e-3, 2))


def _invert_score_test(
    dataset: ResponseDataset,
    fit: ResponseFit,
    coefficients: Floats,
    parameter: ResponseParameter,
    predict_sales: Callable[[float], Floats],
) -> ResponseInterval | None:
    """Return the values of `parameter` that a cluster-robust score test does not reject.

    `predict_sales` returns the sales that are due to a value. A few marked-down units sell out at
    any large lift, so the lift's interval may extend far upwards.
    """
    derivative = _project_out_nuisance(fit, parameter.coefficient_index)
    information = fit.weights * derivative**2
    total_information = information.sum()
    if (
        total_information < 1e-3
        or _count_effective_clusters(dataset.day, information) < MIN_EFFECTIVE_CLUSTERS
    ):
        return None

    score_weights = fit.weights * derivative
    scores = score_weights * fit.residuals
    store_weeks = dataset.store * (dataset.day.max() + 1) + dataset.day // 7
    sampling_margin = max(
        _compute_score_margin(clusters, scores, information)
        for clusters in (np.arange(len(scores)), dataset.day, store_weeks)
        if _count_effective_clusters(clusters, information) >= MIN_EFFECTIVE_CLUSTERS
    )
    error_scale = special.ndtri(0.5 + RESPONSE_CONFIDENCE_LEVEL / 2) * total_information
    base_margin = error_scale * parameter.base_error
    margin_per_unit = error_scale * parameter.error_per_unit
    fitted_value = coefficients[parameter.coefficient_index]
    partial_residuals = fit.residuals + predict_sales(fitted_value)

    def find_root(margin_sign: int) -> float:
        """Return the value at which the score plus `margin_sign` × its margin is zero."""

        def compute_shifted_score(value: float) -> float:
            score = score_weights @ (partial_residuals - predict_sales(value))
            model_margin = base_margin + margin_per_unit * min(value, 2 * fitted_value + 1)
            return float(score + margin_sign * np.hypot(sampling_margin, model_margin))

        if compute_shifted_score(0) <= 0:
            return 0.0
        if compute_shifted_score(parameter.max_value) >= 0:
            return float(parameter.max_value)
        return float(optimize.brentq(compute_shifted_score, 0, parameter.max_value, xtol=1e-3))

    return ResponseInterval(
        estimate=find_root(0),
        low=find_root(-1),
        high=find_root(1),
        sampling_margin=float(sampling_margin / total_information),
    )


def _project_out_nuisance(fit: ResponseFit, coefficient_index: int) -> Floats:
    """Return the Jacobian's column `coefficient_index`, minus its regression on the others."""
    column = fit.jacobian[:, coefficient_index]
    nuisance = np.delete(fit.jacobian, coefficient_index, 1)
    weighted_nuisance = nuisance.T * fit.weights
    gram_matrix = weighted_nuisance @ nuisance + 1e-6 * np.eye(nuisance.shape[1])
    return column - nuisance @ np.linalg.solve(gram_matrix, weighted_nuisance @ column)


def _count_effective_clusters(clusters: Ints, information: Floats) -> float:
    """Return Kish's effective sample size of `clusters`, weighted by their `information`."""
    sums = np.bincount(clusters, information)
    return float(sums.sum() ** 2 / (sums @ sums))


def _compute_score_margin(clusters: Ints, scores: Floats, information: Floats) -> float:
    """Return the critical value of the sum of `scores`, which may correlate within `clusters`."""
    count = _count_effective_clusters(clusters, information)
    standard_error = np.sqrt((np.bincount(clusters, scores) ** 2).sum() * count / (count - 1))
    return float(special.stdtrit(count - 1, 0.5 + RESPONSE_CONFIDENCE_LEVEL / 2) * standard_error)
