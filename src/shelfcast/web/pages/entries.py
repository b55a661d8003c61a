"""The form handlers that record and undo journal entries, for the pages of every role."""

from flask import Blueprint, jsonify, request
from flask.typing import ResponseReturnValue

from shelfcast.web import actions
from shelfcast.web.access_control import get_job_service, require_roles
from shelfcast.web.request_helpers import (
    parse_form_rows,
    parse_nonnegative_int,
    redirect_with_message,
    require_entry_service,
)
from shelfcast.web.users import ROLE_KITCHEN, ROLE_PLANNER, ROLE_STORE

blueprint = Blueprint("entries", __name__)
SAVE_MESSAGES_BY_KIND = {
    "stop": "Saved. Stores and kitchens see it now.",
    "markdown": "Saved the cuts in price.",
}


@blueprint.post("/enter/<kind>")
@require_roles(ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE)
def record_entry(kind: str) -> ResponseReturnValue:
    """Record the form as an entry. A form from the browser's outbox gets JSON, not a redirect."""
    entry_service = require_entry_service()
    result = actions.submit_entry(get_job_service(), entry_service, kind, parse_form_rows())
    if result.entry:
        message = SAVE_MESSAGES_BY_KIND.get(kind, f"Saved the {kind}.")
    else:
        message = "That is saved already."
    if "queued" in request.args:
        return jsonify(text=message, entry=result.entry)
    return redirect_with_message(message, undo_fields={"entry": result.entry})


@blueprint.post("/undo")
@require_roles(ROLE_PLANNER, ROLE_KITCHEN, ROLE_STORE)
def undo_entry() -> ResponseReturnValue:
    """Undo the journal entry whose ID is the form's `entry`, and redirect back."""
    entry_id = parse_nonnegative_int(request.form.get("entry"))
    actions.submit_undo(get_job_service(), require_entry_service(), entry_id)
    return redirect_with_message("Undone.")
