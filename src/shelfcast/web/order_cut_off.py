"""The daily order cut-off, at which a plan that is still unapproved is approved automatically.

Until the cut-off, new sales and stores' entries may change the suggested orders. After it, the
kitchens act on the lists, so only a planner's entries refresh them automatically.
"""

from datetime import datetime

from shelfcast.web.app_context import AppContext
from shelfcast.web.plan_read_model import PlanReadModel
from shelfcast.web.users import CUT_OFF_USER


def is_before_cut_off(app_context: AppContext, read_model: PlanReadModel) -> bool:
    """Return True if the cut-off of `read_model`'s plan is to come, so nobody has acted on it."""
    cut_off = _get_pending_cut_off(app_context, read_model)
    return cut_off is not None and app_context.clock() < cut_off


def approve_if_past_cut_off(app_context: AppContext) -> None:
    """Approve today's plan as `CUT_OFF_USER` if it is still unapproved at the cut-off."""
    if (read_model := app_context.load_read_model()) is None:
        return
    cut_off = _get_pending_cut_off(app_context, read_model)
    if cut_off and app_context.clock() >= cut_off:
        entry_service = app_context.create_entry_service(read_model, CUT_OFF_USER)
        entry_service.approve_plan(read_model.planning_date)


def _get_pending_cut_off(app_context: AppContext, read_model: PlanReadModel) -> datetime | None:
    """Return the cut-off in UTC, if one is set and the plan is today's and unapproved."""
    cut_off = app_context.settings.cut_off
    is_awaiting_approval = (
        read_model.planning_date == app_context.today and not read_model.approval_entry
    )
    return app_context.to_utc_datetime(cut_off) if cut_off and is_awaiting_approval else None
