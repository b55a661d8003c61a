"""The Jinja environment, its filters, and the assembly of a report into one HTML file."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cache
from importlib.resources import files
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from typing import Any
from zlib import crc32

import jinja2
from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache
from markupsafe import Markup

from shelfcast.run_log import RunLog
from shelfcast.version import __version__

# The scripts that every report loads after Plotly. Each depends on those before it.
SHARED_SCRIPT_NAMES = ("common.js", "url_state.js", "print_mode.js", "charts.js", "data_table.js")
# Numbers of at least this magnitude are shown without a decimal, here and in common.js.
INTEGER_DISPLAY_THRESHOLD = 20


def format_number(value: float | None) -> str:
    """Return `value` with at most one decimal, or a dash if it is None.

    >>> format_number(1234.4), format_number(2.26), format_number(3.0), format_number(-12.0)
    ('1,234', '2.3', '3', '−12')
    """
    if value is None:
        return "–"
    if abs(value) >= INTEGER_DISPLAY_THRESHOLD:
        text = f"{value:,.0f}"
    else:
        # Adding 0 turns a negative zero into a positive one.
        text = f"{round(value, 1) + 0:.1f}".removesuffix(".0")
    return text.replace("-", "−")


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage with one decimal, or a dash if it is None."""
    if fraction is None:
        return "–"
    return f"{round(fraction, 3) + 0:.1%}".replace("-", "−")


def format_column_label(column_name: str) -> str:
    """Return the display label of `column_name`.

    >>> format_column_label("batch_size")
    'batch size'
    """
    return column_name.replace("_", " ")


def format_long_date(value: date) -> str:
    """Return `value` in the form "Monday 2 June 2025"."""
    return f"{value:%A} {value.day} {value:%B %Y}"


def format_short_date(value: date) -> str:
    """Return `value` in the form "Mon 2 Jun"."""
    return f"{value:%a} {value.day} {value:%b}"


class _TemplateBytecodeCache(FileSystemBytecodeCache):
    """A cache of compiled templates in the directory of this module's own bytecode.

    If an entry cannot be read or written, the template is compiled again.
    """

    def __init__(self) -> None:
        cache_directory = Path(cache_from_source(__file__)).parent
        # The environment's options and filters, which this file defines, affect the bytecode.
        source_checksum = crc32(Path(__file__).read_bytes())
        cache_tag = f"{sys.implementation.cache_tag}-{jinja2.__version__}-{source_checksum}"
        super().__init__(str(cache_directory), f"%s.{cache_tag}.jinja")

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@cache
def get_jinja_environment(*loaders: BaseLoader) -> Environment:
    """Return an environment that searches `loaders` first, and then the reports' templates.

    The environment is cached, so that each template is compiled once per process.
    """
    environment = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("shelfcast.reports")]),
        undefined=StrictUndefined,
        bytecode_cache=_TemplateBytecodeCache(),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_number,
        "percent": format_percent,
        "long_date": format_long_date,
        "short_date": format_short_date,
        "column_label": format_column_label,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def read_stylesheet() -> str:
    """Return the CSS that all reports share."""
    return _read_asset("page.css")


def read_shared_scripts() -> list[str]:
    """Return the source of Plotly and of each of `SHARED_SCRIPT_NAMES`, in load order."""
    return [_read_plotly_script(), *map(_read_asset, SHARED_SCRIPT_NAMES)]


def render_report(
    report_name: str, title: str, log: RunLog, data: Mapping[str, Any], **variables: Any
) -> bytes:
    """Return a self-contained HTML page, encoded as UTF-8.

    The page is the template `<report_name>.html`, rendered with `variables` and the messages of
    `log`. It embeds `data` as JSON, which the script `<report_name>.js` reads as `REPORT_DATA`.
    All text from the user's files is escaped.
    """
    template = get_jinja_environment().get_template(f"{report_name}.html")
    scripts = [*read_shared_scripts(), _read_asset(f"{report_name}.js")]
    html = template.render(
        title=title,
        log=log,
        data=data,
        version=__version__,
        stylesheet=Markup(read_stylesheet()),
        scripts=map(Markup, scripts),
        **variables,
    )
    return html.encode()


def _read_asset(file_name: str) -> str:
    return (files("shelfcast.reports") / "templates" / file_name).read_text("utf-8")


def _read_plotly_script() -> str:
    """Read plotly.js without importing its package, which takes longer than rendering a page."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
