"""Demand forecasts and orders for fresh food, with less waste."""

from shelfcast.version import __version__ as __version__
lazy from shelfcast.api.commands import (
    backtest,
    check,
    demo,
    explain,
    explore,
    fit,
    forecast,
    order,
    plan,
    record,
    replay,
    review,
    schedule,
    tune,
)
lazy from shelfcast.api.data import Data, read
lazy from shelfcast.api.forecast import Forecast
lazy from shelfcast.api.forecaster import Forecaster
lazy from shelfcast.api.orders import Orders, choose_orders
lazy from shelfcast.api.stock import Stock, estimate_stock
lazy from shelfcast.config.argument_types import Model
lazy from shelfcast.errors import InputError
lazy from shelfcast.inventory.ordering.newsvendor import newsvendor
lazy from shelfcast.run_log import ProgressEvent
lazy from shelfcast.web.server import serve
lazy from shelfcast.web.user_command import user

__all__ = [
    "Data",
    "Forecast",
    "Forecaster",
    "InputError",
    "Model",
    "Orders",
    "ProgressEvent",
    "Stock",
    "backtest",
    "check",
    "choose_orders",
    "demo",
    "estimate_stock",
    "explain",
    "explore",
    "fit",
    "forecast",
    "newsvendor",
    "order",
    "plan",
    "read",
    "record",
    "replay",
    "review",
    "schedule",
    "serve",
    "tune",
    "user",
]
