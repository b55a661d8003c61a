"""The grid editor for the chain's input tables, and the replacement of a table by an upload."""

import math
from functools import partial
from uuid import uuid4

import polars as pl
from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import MultiDict

from shelfcast.errors import InputError
from shelfcast.tables.keys import normalize_id
from shelfcast.web import actions, plan_queries
from shelfcast.web.access_control import (
    get_app_context,
    get_current_user,
    get_job_service,
    require_roles,
)
from shelfcast.web.editable_tables import EDITABLE_DATE_COLUMNS, EditableTable
from shelfcast.web.error_messages import relabel_error_source
from shelfcast.web.pages.setup import ensure_sales_checked
from shelfcast.web.request_helpers import (
    Pagination,
    parse_nonnegative_int,
    redirect_with_message,
    render_page,
)
from shelfcast.web.table_specs import EDITABLE_TABLE_SPECS
from shelfcast.web.users import ROLE_PLANNER
from shelfcast.web.workspace import APP_DATA_DIRECTORY

blueprint = Blueprint("table_editor", __name__, url_prefix="/setup/tables")
TABLE_URL_RULE = f"/<any({', '.join(EDITABLE_TABLE_SPECS)}):name>"
TABLE_EDITOR_PAGE_SIZE = 100  # The table rows on one page.
TABLE_EDITOR_BLANK_ROWS = 3  # Empty rows on each page, for adding to the table.
NEWEST_FIRST_TABLES = ("menu", "promotions", "closures", "events")  # Their last rows matter most.
# The tables that list the IDs in the sales, each with its key column.
KEY_COLUMN_BY_TABLE = {"products": "item", "stores": "store"}
# The stylesheet has a class for each multiple of the step up to the maximum, in characters.
COLUMN_WIDTH_STEP = 4
MAX_COLUMN_WIDTH = 32


@blueprint.get(TABLE_URL_RULE)
@require_roles(ROLE_PLANNER)
def show_table(name: str) -> ResponseReturnValue:
    """Serve the editor of the table `name`, with a page of the rows that match the query's `q`."""
    if name in KEY_COLUMN_BY_TABLE:
        ensure_sales_checked()
    app_context = get_app_context()
    saved_table = EditableTable.from_workspace(app_context.workspace, name)
    table = _add_unlisted_ids(saved_table)
    rows = plan_queries.filter_by_search_text(
        table.cells.with_row_index("#"), table.cells.columns, request.args.get("q", "")
    )
    is_newest_first, row_count = name in NEWEST_FIRST_TABLES, len(table.cells)
    if is_newest_first:
        rows = rows.reverse()
    return render_page(
        "table_editor",
        table.spec.title,
        table=table,
        date_columns=EDITABLE_DATE_COLUMNS,
        read_model=app_context.load_read_model(),
        item_names=_read_item_names(),
        pagination=Pagination.from_request(rows, TABLE_EDITOR_PAGE_SIZE),
        is_newest_first=is_newest_first,
        blank_row_indices=range(row_count, row_count + TABLE_EDITOR_BLANK_ROWS),
        unlisted_count=row_count - len(saved_table.cells),
        column_widths=[_compute_column_width(column) for column in table.cells],
    )


@blueprint.post(TABLE_URL_RULE)
@require_roles(ROLE_PLANNER)
def save_table(name: str) -> ResponseReturnValue:
    """Apply the form's edits to the table `name`, if `version` is still the table's."""
    saved_table = actions.update_table(
        get_job_service(),
        get_current_user(),
        name,
        partial(_apply_form_edits, form=request.form),
        expected_version=request.form.get("version") or "unknown",
    )
    is_setup_step_complete = (
        get_app_context().load_read_model() is None
        and name == "products"
        and not saved_table.unpriced_product_count
    )
    return redirect_with_message(f"Saved the {name}.", "/" if is_setup_step_complete else None)


@blueprint.post(f"{TABLE_URL_RULE}/file")
@require_roles(ROLE_PLANNER)
def upload_table(name: str) -> ResponseReturnValue:
    """Replace the table `name` with the uploaded file, and redirect."""
    upload = request.files.get("file")
    if upload is None or not upload.filename:
        raise actions.make_missing_upload_error()
    temporary_path = get_app_context().workspace.directory / APP_DATA_DIRECTORY / uuid4().hex
    description = f"Replaced the {name} from a file"
    try:
        upload.save(temporary_path)
        actions.update_table(
            get_job_service(),
            get_current_user(),
            name,
            lambda table: table.with_cells_from_file(temporary_path),
            description=description,
        )
    except InputError as error:
        raise relabel_error_source(error, str(temporary_path), "The file") from None
    finally:
        temporary_path.unlink(missing_ok=True)
    return redirect_with_message(f"{description}.", url_for(".show_table", name=name))


def _apply_form_edits(table: EditableTable, form: MultiDict[str, str]) -> EditableTable:
    """Return `table` with the edits in `form`, whose cell fields are named `ROW:COLUMN`."""
    if form.get("unlisted"):
        table = _add_unlisted_ids(table)
    if len(table.cells) != form.get("rows", type=int):
        raise InputError(
            "edit_conflict",
            "The sales have changed since you opened this table.",
            hint="Open it again.",
        )
    edits = {}
    for field_name, text in form.items():
        row_text, _, column_text = field_name.partition(":")
        row_index = parse_nonnegative_int(row_text, -1)
        column_index = parse_nonnegative_int(column_text, -1)
        if row_index >= 0 and column_index >= 0:
            edits[row_index, column_index] = text
    removed_indices = [parse_nonnegative_int(text, -1) for text in form.getlist("remove")]
    table = table.apply_cell_edits(edits).drop_rows(removed_indices)
    if table.name != "products":
        return table
    cost_percent = form.get("usual_cost", type=float)
    cost_fraction = cost_percent / 100 if cost_percent else None
    return table.fill_product_defaults(form.get("usual_life", type=float), cost_fraction)


def _add_unlisted_ids(table: EditableTable) -> EditableTable:
    """Return `table` with a row for each item on sale, or each store, that it lacks."""
    check_result = get_job_service().sales_check_result
    key_column = KEY_COLUMN_BY_TABLE.get(table.name)
    if check_result is None or key_column is None:
        return table
    if key_column == "item":
        rows, columns = check_result.products, ["item", "price"]
    else:
        rows, columns = check_result.stores, ["store"]
    if key_column not in rows.columns:
        return table
    listed_ids = set(map(normalize_id, table.cells[table.get_header(key_column)].drop_nulls()))
    is_unlisted = pl.Series(
        [normalize_id(sales_id) not in listed_ids for sales_id in rows[key_column]],
        dtype=pl.Boolean,
    )
    return table.with_appended_rows(rows.filter(is_unlisted).select(columns))


def _compute_column_width(cells: pl.Series) -> int:
    """Return the length of the longest of `cells`, rounded up to a width in the stylesheet."""
    max_length = max(cells.str.len_chars().drop_nulls(), default=0)
    step_count = max(math.ceil(max_length / COLUMN_WIDTH_STEP), 1)
    return min(step_count * COLUMN_WIDTH_STEP, MAX_COLUMN_WIDTH)


def _read_item_names() -> dict[str, str]:
    """Return the names in the products table by item, including the items that are not on sale."""
    try:
        table = EditableTable.from_workspace(get_app_context().workspace, "products")
    except InputError:
        return {}
    rows = table.cells.select(item=table.get_header("item"), name=table.get_header("name"))
    return dict(rows.drop_nulls("item").fill_null("").rows())
