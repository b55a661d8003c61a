"""The options as typed keywords, for editors and type checkers.

This file is generated from the option declarations by `python tasks.py generate`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from shelfcast.config.argument_types import (
    DateLike,
    FilePath,
    ForecastValue,
    Model,
    Names,
    TableSource,
    TableSources,
)
from shelfcast.run_log import ProgressCallback


class PlanOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.plan`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    out: FilePath | None
    locations: TableSource | None
    stock: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    overrides: TableSource | None
    forecast: TableSource | ForecastValue | None
    recipes: TableSource | None
    ingredients: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    fill_rate: float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    quantiles: Sequence[float] | str | None
    model_file: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    author: str | None
    settings: FilePath | None
    progress: ProgressCallback | None


class RecordOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.record`."""

    seed: int | None
    threads: int | None
    quiet: bool | None
    no_bom: bool | None
    journal: FilePath | None
    author: str | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ReviewOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.review`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    start: DateLike | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ServeOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.serve`."""

    seed: int | None
    threads: int | None
    quiet: bool | None
    no_bom: bool | None
    port: int | None
    listen: str | None
    url: Names | None
    plan_at: str | None
    cut_off: str | None
    time_zone: str | None
    webhook: str | None
    mail_server: str | None
    mail_to: Names | None
    upload_limit: int | None
    settings: FilePath | None


class UserOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.user`."""

    seed: int | None
    threads: int | None
    quiet: bool | None
    no_bom: bool | None
    role: Literal["planner", "kitchen", "store", "manager"] | None
    sites: Names | None
    settings: FilePath | None


class DemoOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.demo`."""

    out: FilePath | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    no_bom: bool | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ForecastOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.forecast`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    quantiles: Sequence[float] | str | None
    total: bool | None
    submission: bool | None
    model_file: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class OrderOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.order`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    out: FilePath | None
    locations: TableSource | None
    stock: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    overrides: TableSource | None
    forecast: TableSource | ForecastValue | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    fill_rate: float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    model_file: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ReplayOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.replay`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    overrides: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    fill_rate: float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | Model | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    start: DateLike | None
    model_file: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ScheduleOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.schedule`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    delivery_cost: float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    model_file: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class BacktestOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.backtest`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | Model | Sequence[str | Model] | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    quantiles: Sequence[float] | str | None
    model_file: FilePath | None
    windows: int | None
    step: int | None
    test_from: DateLike | None
    refit: bool | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ExploreOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.explore`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ExplainOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.explain`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    model_file: FilePath | None
    as_of: DateLike | None
    what_if: str | Sequence[str] | Mapping[str, Any] | None
    only_stores: Names | None
    only_items: Names | None
    most_rows: int | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class TuneOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.tune`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    budget: int | None
    score: Literal["wql", "wape", "mae", "rmse", "rmsle", "smape", "mase"] | None
    trials: int | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class FitOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.fit`."""

    cluster: str | None
    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    out: FilePath | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class CheckOptions(TypedDict, total=False):
    """The keyword options of `shelfcast.check`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    locations: TableSource | None
    stock: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    kitchens: TableSource | None
    overrides: TableSource | None
    recipes: TableSource | None
    ingredients: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    deliveries: Names | None
    lead_time: int | None
    pick: Literal["oldest", "freshest"] | float | None
    fill_rate: float | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    write_products: FilePath | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ForecasterOptions(TypedDict, total=False):
    """The keyword options of `Forecaster`."""

    block_size: int | None
    store: str | None
    item: str | None
    date: str | None
    units: Names | None
    price: str | None
    known: Names | None
    products: TableSource | None
    locations: TableSource | None
    sent: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    join: TableSources | None
    future: TableSource | None
    costs: Mapping[Any, float] | str | None
    void: Names | None
    returns: Names | None
    sold: Names | None
    overlap: Literal["latest", "add"] | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    sheet: str | None
    query: str | None
    since: DateLike | None
    exclude: Names | None
    today: DateLike | None
    horizon: int | None
    holidays: str | None
    frequency: Literal["day", "week", "month"] | None
    by: Literal["store", "item", "market", "total"] | None
    target: Literal["units", "revenue"] | None
    substitution: float | None
    markdown_switch: float | None
    markdown_lift: float | None
    seed: int | None
    threads: int | None
    quiet: bool | None
    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None
    no_bom: bool | None
    journal: FilePath | None
    settings: FilePath | None
    progress: ProgressCallback | None


class ModelOptions(TypedDict, total=False):
    """The keyword options of a model."""

    model: str | None
    features: Names | None
    drop_features: Names | None
    sample: int | None
    half_life: int | None
    trees: int | None
    leaves: int | None
    leaf_size: int | None
    shrinkage: float | None
    penalty: float | None
    look_back: int | None
    layers: Names | None
    kernel: int | None
    dropout: float | None
    scaling: Literal["level", "log", "standard", "minmax"] | None
    difference: bool | None
    epochs: int | None
    learning_rate: float | None
    pretrained: str | None


class FormatOptions(TypedDict, total=False):
    """The keyword options of an input table's format."""

    store: str | None
    item: str | None
    date: str | None
    date_format: str | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None


class DailyTableOptions(TypedDict, total=False):
    """The keyword options of the date and tables of one day."""

    today: DateLike | None
    future: TableSource | None
    join: TableSources | None
    menu: TableSource | None
    calendar: TableSource | None
    locations: TableSource | None
    sent: TableSources | None
    journal: FilePath | None
