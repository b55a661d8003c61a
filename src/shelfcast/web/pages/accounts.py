"""The pages for signing in and out and for managing users, and the stylesheet that they need."""

from flask import Blueprint, Response, g, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import login_user, logout_user

from shelfcast.config.server import ROLES
from shelfcast.errors import InputError
from shelfcast.web.access_control import (
    ROLE_ANONYMOUS,
    get_app_context,
    get_current_user,
    require_roles,
)
from shelfcast.web.request_helpers import (
    redirect_to_page,
    redirect_with_message,
    render_page,
    sanitize_redirect_url,
)
from shelfcast.web.users import LOCAL_USER, MIN_PASSWORD_LENGTH, ROLE_PLANNER, User, UserRepository

blueprint = Blueprint("accounts", __name__)


@blueprint.get("/style.css")
@require_roles(ROLE_ANONYMOUS)
def get_stylesheet() -> ResponseReturnValue:
    """Serve the app's stylesheet, which browsers revalidate by its ETag."""
    response = Response(render_template("app/style.css"), mimetype="text/css")
    response.add_etag()
    response.cache_control.no_cache = True
    return response.make_conditional(request)


@blueprint.get("/sign-in")
@require_roles(ROLE_ANONYMOUS)
def show_sign_in_form() -> ResponseReturnValue:
    """Serve the sign-in form, or redirect a user who is signed in to `next`."""
    return_url = sanitize_redirect_url(request.args.get("next"))
    if g.user:
        return redirect_to_page(return_url)
    has_users = _get_user_repository().has_users()
    return render_page("sign_in", "Sign in", return_url=return_url, has_users=has_users)


@blueprint.post("/sign-in")
@require_roles(ROLE_ANONYMOUS)
def sign_in_user() -> ResponseReturnValue:
    """Start a session for the form's `name` and `password`, and redirect."""
    name, password = request.form.get("name", ""), request.form.get("password", "")
    _start_session(_get_user_repository().authenticate_user(name, password))
    return redirect_to_page()


@blueprint.post("/sign-out")
@require_roles(*ROLES)
def sign_out_user() -> ResponseReturnValue:
    """Revoke the session's token, and redirect to the sign-in form."""
    _get_user_repository().revoke_token(get_current_user())
    logout_user()
    return redirect_to_page(url_for(".show_sign_in_form"))


@blueprint.get("/account")
@require_roles(*ROLES)
def show_account() -> ResponseReturnValue:
    """Serve the password form. `LOCAL_USER` has no password, and is redirected to the user list."""
    if get_current_user() is LOCAL_USER:
        return redirect_to_page(url_for(".show_users"))
    return render_page("account", "Your account", min_password_length=MIN_PASSWORD_LENGTH)


@blueprint.post("/account")
@require_roles(*ROLES)
def update_password() -> ResponseReturnValue:
    """Change the current user's password, which ends their other sessions."""
    if not (new_password := request.form.get("password")):
        raise InputError("invalid_value", "The new password is empty.", hint="Type it first.")
    repository = _get_user_repository()
    user = repository.authenticate_user(get_current_user().name, request.form.get("old", ""))
    repository.save_user(user.name, user.role, user.sites, new_password)
    _start_session(user)
    return redirect_with_message(
        "Your password is changed, and your other devices are signed out.", "/"
    )


@blueprint.get("/users")
@require_roles(ROLE_PLANNER)
def show_users() -> ResponseReturnValue:
    """Serve the user list, with a form to add a user or to edit the one in the query's `name`."""
    repository, sites_by_role = _get_user_repository(), {}
    if read_model := get_app_context().load_read_model():
        sites_by_role = {
            "store": read_model.known_ids["store"],
            "kitchen": list(read_model.stores_by_kitchen),
        }
    return render_page(
        "users",
        "People",
        users=repository.list_users(),
        roles=ROLES,
        sites_by_role=sites_by_role,
        selected_user=repository.find_user_by_name(request.args.get("name", "")),
        min_password_length=MIN_PASSWORD_LENGTH,
    )


@blueprint.post("/users")
@require_roles(ROLE_PLANNER)
def save_user() -> ResponseReturnValue:
    """Create or update the user that the form describes."""
    repository, form = _get_user_repository(), request.form
    name, role, password = form.get("name", ""), form.get("role", ""), form.get("password", "")
    if form.get("new") and repository.find_user_by_name(name):
        raise InputError(
            "invalid_value",
            "There is such a user already.",
            hint="Choose it in the list to change it.",
        )
    repository.save_user(name, role, form.getlist(f"{role}_sites"), password)
    saved_user, editor = _require_form_user(), get_current_user()
    _log_change(f"Saved the user {saved_user.name}, as {role}")
    # Creating the first account, or changing one's own password, would sign the editor out.
    if editor is LOCAL_USER or (password and saved_user.name == editor.name):
        _start_session(saved_user)
    return redirect_with_message(f"Saved {saved_user.name}.", url_for(".show_users"))


@blueprint.post("/users/remove")
@require_roles(ROLE_PLANNER)
def remove_user() -> ResponseReturnValue:
    """Delete the user that the form names. Their journal entries are kept."""
    name = _require_form_user().name
    _get_user_repository().delete_user(name)
    _log_change(f"Removed the user {name}")
    return redirect_with_message(f"Removed {name}. Their entries stay.", url_for(".show_users"))


@blueprint.post("/users/key")
@require_roles(ROLE_PLANNER)
def create_api_key() -> ResponseReturnValue:
    """Issue an API key for the user that the form names, and serve the page that shows it."""
    user = _get_user_repository().issue_token(_require_form_user(), "api")
    _log_change(f"Made an API key for {user.name}")
    return render_page("api_key", f"API key of {user.name}", api_key=user.token)


def _get_user_repository() -> UserRepository:
    return get_app_context().user_repository


def _log_change(description: str) -> None:
    get_app_context().app_database.log_change(get_current_user().name, description)


def _start_session(user: User) -> None:
    session.clear()
    session.permanent = True
    login_user(_get_user_repository().issue_token(user))


def _require_form_user() -> User:
    """Return the user that the form's `name` field identifies."""
    user = _get_user_repository().find_user_by_name(request.form.get("name", ""))
    if user is None:
        raise InputError("not_found", "There is no such user.")
    return user
