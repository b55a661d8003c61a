"""List the public surface of the imported release: flags, signatures, result fields and columns.

`tests/stored/RELEASE/public_surface.json` holds this list, and the routes, of an earlier release.
"""

import contextlib
import dataclasses
import inspect
import io
import re
from annotationlib import Format

import numpy as np
import polars as pl

import shelfcast
from shelfcast.cli import main

PUBLIC_METHODS = {
    "Forecaster": ("fit", "predict", "save", "load"),
    "Forecast": ("from_table", "table", "paths", "total", "select", "plot"),
    "Stock": ("table",),
    "Orders": ("table", "outcome"),
}


def read_help(*arguments):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
    return output.getvalue()


def list_flags():
    """Return the flags of each command."""
    commands = re.findall(r"^    (\w+)  ", read_help(), re.MULTILINE)
    return {
        command: sorted(re.findall(r"^  (--[\w-]+)", read_help(command), re.MULTILINE))
        for command in commands
    }


def list_signatures():
    """Return the positional parameters, in order, and the keywords of each public callable."""
    callables = {
        name: value
        for name in shelfcast.__all__
        if inspect.isfunction(value := getattr(shelfcast, name))
    }
    callables["Forecaster"] = shelfcast.Forecaster
    for class_name, methods in PUBLIC_METHODS.items():
        public_class = getattr(shelfcast, class_name)
        callables |= {f"{class_name}.{name}": getattr(public_class, name) for name in methods}
    signatures = {}
    for name, function in callables.items():
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters
        positional = [key for key, value in parameters.items() if value.kind < value.VAR_POSITIONAL]
        keywords = sorted(parameters.keys() - set(positional))
        signatures[name] = {"positional": positional, "keywords": keywords}
    return signatures


def list_result_columns(output_directory):
    """Run each command on generated sales, and return the columns of each table of its result."""
    dates = pl.date_range(pl.date(2025, 1, 6), pl.date(2025, 3, 30), eager=True).to_frame("date")
    keys = pl.DataFrame({"store": "north", "item": ["leek", "tomato"]})
    sales = keys.join(dates, how="cross").sort("item", "date")
    sales = sales.with_columns(units=np.random.default_rng(0).poisson(9, len(sales)))
    products = keys.select("item", shelf_life=2, price=6.0, cost=2.5)
    options = {"model": "seasonal-naive", "quiet": True}
    journal = output_directory / "journal.db"
    first_sales = sales.filter(pl.col("date") < pl.date(2025, 3, 27))
    results = {
        "plan": shelfcast.plan(first_sales, products, out=output_directory, **options),
        "record": shelfcast.record("approval", journal=journal, quiet=True),
        "review": shelfcast.review(sales, products, journal=journal, quiet=True),
        "forecast": shelfcast.forecast(sales, **options),
        "order": shelfcast.order(sales, products, **options),
        "replay": shelfcast.replay(sales, products, start="2025-03-24", **options),
        "backtest": shelfcast.backtest(sales, windows=1, **options),
        "explain": shelfcast.explain(sales, **options),
        "explore": shelfcast.explore(sales, quiet=True),
        "check": shelfcast.check(sales, products, quiet=True),
    }
    return dict(iter_columns(results))


def iter_columns(values, prefix=""):
    for name, value in values.items():
        if isinstance(value, pl.DataFrame):
            yield prefix + name, value.columns
        elif isinstance(value, dict):
            yield from iter_columns(value, f"{prefix}{name}.")
        elif dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.repr]
            yield from iter_columns({key: getattr(value, key) for key in names}, f"{name}.")
        elif hasattr(value, "_asdict"):
            yield from iter_columns(value._asdict(), f"{name}.")
        else:
            yield prefix + name, []


def list_routes(app):
    """Return `METHOD /path` for each route of a Flask `app`, without its parameters' names."""
    return sorted(
        f"{method} {re.sub(r'<.+?>', '<>', rule.rule)}"
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    )
