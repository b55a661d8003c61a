"""Write the output directory of a command that has a report."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from shelfcast.export.output_files import write_files
from shelfcast.export.table_encoding import FileContent
from shelfcast.pipeline.context import RunContext

REPORT_FILE_NAME = "report.html"


def write_report_directory(
    context: RunContext,
    description: str,
    tables: Mapping[str, pl.DataFrame],
    report: bytes,
    summary: Mapping[str, Any] | None = None,
) -> None:
    """Write `NAME.csv` for each of `tables`, `summary.json` and the report, all or none.

    `description` names the outputs in the progress message.
    """
    directory = context.settings.out
    assert directory is not None
    files: dict[str, FileContent] = {f"{name}.csv": table for name, table in tables.items()}
    if summary is not None:
        files["summary.json"] = json.dumps(summary, indent=2).encode()
    files[REPORT_FILE_NAME] = report
    content_by_path = {directory / name: content for name, content in files.items()}
    write_files(content_by_path, context.settings, context.manifest)
    context.log.report_progress(f"Wrote the {description}. Open {directory / REPORT_FILE_NAME}")
