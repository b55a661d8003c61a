"""The regression model of sales given substitution and markdown-induced demand.

Its coefficients are those of the dataset's covariates, followed by the three that are named here.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from shelfcast.analysis.review.response_dataset import ResponseDataset, sum_over_peers
from shelfcast.arrays import Floats
from shelfcast.inventory.markdown_history import MarkdownResponse

PEER_COVER_INDEX = -3
SUBSTITUTION_INDEX = -2
MARKDOWN_LIFT_INDEX = -1
# The covariates change the log of the baseline demand by at most this much.
MAX_LOG_EFFECT = 3
# The fraction of the overdispersion that is uncertainty in the day's mean, and that therefore
# applies to markdown-induced demand too.
COMMON_VARIANCE_FRACTION = 0.4


def compute_negative_binomial_loss(
    units: Floats, mean: Floats, overdispersion: Floats | float
) -> tuple[Floats, Floats]:
    """Return the expected demand beyond `units`, and its derivative with respect to `mean`.

    The demand is negative binomial, with a variance of `mean` + `overdispersion` × `mean`².

    >>> loss = compute_negative_binomial_loss(np.array([0.0, 1]), np.array([1.0, 1]), 1e-6)
    >>> np.round(loss, 3).tolist()
    [[1.0, 0.368], [1.0, 0.632]]
    """
    shape = 1 / overdispersion
    probability = mean * overdispersion / (1 + mean * overdispersion)
    units = units.clip(1e-9)
    derivative = special.betainc(units, shape + 1, probability)
    loss = mean * derivative - units * special.betainc(units + 1, shape, probability)
    return loss.clip(0), derivative


class RegularDemand(NamedTuple):
    """The distribution of each observation's demand, without markdown-induced demand."""

    primary_mean: Floats
    total_mean: Floats  # Includes the substitution demand.
    overdispersion: float


class InducedSales(NamedTuple):
    """The expected markdown-induced sales [observation], and their partial derivatives."""

    sales: Floats
    demand_derivative: Floats
    lift_derivative: Floats


@dataclass(frozen=True)
class ResponseFit:
    """The model evaluated at some coefficients. Arrays are [observation]."""

    demand: RegularDemand
    residuals: Floats
    jacobian: Floats  # [observation, coefficient]: the derivatives of the expected sales.
    weights: Floats
    variance: Floats

    @classmethod
    def from_coefficients(
        cls,
        dataset: ResponseDataset,
        coefficients: Floats,
        overdispersion: float,
        assumed_response: MarkdownResponse,
    ) -> Self:
        """Return the fit to `dataset`. `assumed_response` gives the LIFO fraction."""
        log_effect = dataset.covariates @ coefficients[:PEER_COVER_INDEX]
        mean = dataset.baseline_demand * np.exp(log_effect.clip(-MAX_LOG_EFFECT, MAX_LOG_EFFECT))
        overflow = _compute_overflow(dataset, mean, overdispersion)
        log_effect = dataset.log_peer_cover * coefficients[PEER_COVER_INDEX]
        mean = mean * np.exp(log_effect.clip(-MAX_LOG_EFFECT, MAX_LOG_EFFECT))
        total_mean = (mean + coefficients[SUBSTITUTION_INDEX] * overflow).clip(0.1 * mean)
        demand = RegularDemand(mean, total_mean, overdispersion)

        lost_demand, loss_derivative = compute_negative_binomial_loss(
            dataset.stock, total_mean, overdispersion
        )
        induced = compute_induced_sales(
            dataset, demand, coefficients[MARKDOWN_LIFT_INDEX], assumed_response
        )
        sales_derivative = induced.demand_derivative + (1 - loss_derivative)
        predictors = np.c_[dataset.covariates, dataset.log_peer_cover]
        jacobian = np.c_[
            predictors * (sales_derivative * mean)[:, None],
            sales_derivative * overflow,
            induced.lift_derivative,
        ]
        # The overflow is itself uncertain, so that one day of stockouts cannot outweigh the rest.
        variance = (
            total_mean
            + induced.sales.clip(0)
            + overdispersion * (total_mean + induced.sales) ** 2
            + (overflow / 2) ** 2
        )
        past_markdowns = dataset.markdown_history
        is_usable = (past_markdowns["units"] == 0) | past_markdowns["is_recorded"]
        return cls(
            demand=demand,
            residuals=dataset.sold - (total_mean - lost_demand + induced.sales),
            jacobian=jacobian,
            weights=np.where(is_usable, (1 - loss_derivative) ** 2 / variance, 0),
            variance=variance,
        )


def _compute_overflow(dataset: ResponseDataset, mean: Floats, overdispersion: float) -> Floats:
    """Return each observation's substitution demand if all its peers' lost demand moved."""
    lost_demand, loss_derivative = compute_negative_binomial_loss(
        dataset.stock, mean, overdispersion
    )
    peer_lost_demand = sum_over_peers(dataset.group, lost_demand)
    attraction = mean * (1 - loss_derivative)
    # The item that a customer failed to find does not compete for that customer.
    weighted_attraction = sum_over_peers(dataset.group, attraction * lost_demand)
    source_attraction = weighted_attraction / peer_lost_demand.clip(1e-9)
    peer_attraction = (sum_over_peers(dataset.group, attraction) - source_attraction).clip(0)
    return peer_lost_demand * mean / (mean + peer_attraction)


def compute_induced_sales(
    dataset: ResponseDataset, demand: RegularDemand, lift: float, assumed_response: MarkdownResponse
) -> InducedSales:
    """Return the sales of the marked-down units that the regular `demand` leaves.

    A markdown induces a mean demand of `lift` × its depth × the primary demand.
    """
    has_markdown = dataset.markdown_history["units"] > 0
    markdowns, stock = dataset.markdown_history[has_markdown], dataset.stock[has_markdown]
    depth = markdowns["depth"]
    marked_units = np.minimum(markdowns["units"] / dataset.units_per_customer[has_markdown], stock)
    # Customers who prefer the freshest unit take a marked-down one if there is no other.
    has_fresher_units = stock - marked_units > 0.5
    fifo_fraction = 1 - assumed_response.compute_lifo_fraction(depth) * has_fresher_units
    regular_mean = demand.total_mean[has_markdown] * fifo_fraction + 1e-9
    regular_loss, regular_derivative = compute_negative_binomial_loss(
        marked_units, regular_mean, demand.overdispersion
    )

    demand_per_lift = demand.primary_mean[has_markdown] * depth
    combined_mean = (regular_mean + lift * demand_per_lift).clip(1e-9)
    regular_fraction = (regular_mean / combined_mean).clip(max=1)
    dispersion_factor = (
        COMMON_VARIANCE_FRACTION + (1 - COMMON_VARIANCE_FRACTION) * regular_fraction**2
    )
    combined_loss, combined_derivative = compute_negative_binomial_loss(
        marked_units, combined_mean, demand.overdispersion * dispersion_factor
    )

    induced = InducedSales(*np.zeros((3, len(has_markdown))))
    induced.sales[has_markdown] = lift * demand_per_lift - combined_loss + regular_loss
    displacement = fifo_fraction * (regular_derivative - combined_derivative)
    induced.demand_derivative[has_markdown] = displacement + lift * depth * (
        1 - combined_derivative
    )
    induced.lift_derivative[has_markdown] = demand_per_lift * (1 - combined_derivative)
    return induced
