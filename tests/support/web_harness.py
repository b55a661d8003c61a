"""A generated chain that the app serves, on a clock that the test controls.

Two stores, each with its own kitchen, sell 10 units of each item a day: the shelf capacity.
"""

import io
import re
from datetime import UTC, datetime, time, timedelta
from threading import Event, Thread
from typing import NamedTuple
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from support.factories import get_date, make_sales
from support.planning_harness import STORE_ITEM_PAIRS
from waitress import wasyncore

from shelfcast.journal.repository import open_journal
from shelfcast.web import scheduler
from shelfcast.web.app_factory import create_app
from shelfcast.web.job_service import JobService
from shelfcast.web.server import create_app_context, create_http_server

CHAIN_TIME_ZONE = ZoneInfo("America/Chicago")
PASSWORD = "a long password"
# Pages and CSV files must treat these names as text, and not as markup or a formula.
PIE_DISPLAY_NAME = "<img src=x onerror=alert(1)> pie"
SOUP_DISPLAY_NAME = "=Soup & 'crème'"
SOUP_LINE = {"store": "north", "item": "soup", "delivery_date": str(get_date(1))}
SITES_BY_ROLE = {"planner": (), "manager": (), "kitchen": ("upper",), "store": ("north",)}
MAX_SCHEDULER_TICKS = 6
# Valid values for the variables in URL rules. That of `name` depends on the rule's path.
URL_VARIABLES = {"filename": "forms.js", "kind": "delivery", "command": "plan", "entry_id": "1"}
NAME_BY_PATH_SEGMENT = {"lists": "pack_list.csv", "tables": "menu", "files": "plan.xlsx"}
SETTINGS_TOML = """\
# Kept by the app.
sales = "sales"
products = "products.csv"
locations = "stores.csv"
recipes = "recipes.csv"
model = "seasonal-naive"
threads = 1

[plan]
out = "plan"

[serve]
time_zone = "America/Chicago"
cut_off = "09:00"
"""


class Route(NamedTuple):
    label: str  # The method and the rule, as in `GET /files/<command>/<name>`.
    method: str
    url: str


def make_constant_sales(day_count, end_offset):
    return pl.concat(
        make_sales([10] * day_count, item, store, end_offset) for store, item in STORE_ITEM_PAIRS
    )


def post_entry(client, kind, **row):
    return client.post(f"/api/v1/entries/{kind}", json={"rows": [row]})


def post_approval(client, day_offset):
    return client.post("/api/v1/approval", json={"morning": str(get_date(day_offset))})


def read_file_contents(directory):
    """Return the bytes of each file under `directory`, except the app's database."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != "state.db")
    return {path: path.read_bytes() for path in paths}


class WebHarness:
    def __init__(self, directory):
        self.directory = directory
        self.job_service = self.server = None
        self.port = 0
        self.is_queue_paused, self.resume_event = False, Event()
        self.set_clock(0, "06:00")

    def set_clock(self, day_offset, local_time):
        self.now = datetime.combine(
            get_date(day_offset), time.fromisoformat(local_time), CHAIN_TIME_ZONE
        ).astimezone(UTC)

    def patch_timestamps(self, monkeypatch):
        """Timestamp entries with the harness's clock, and disable the scheduler's debouncing."""
        harness = self

        class FakeDatetime(datetime):
            @classmethod
            def now(cls, tz=None):
                return harness.now.astimezone(tz)

        for module in ("journal.repository", "web.app_database"):
            monkeypatch.setattr(f"shelfcast.{module}.datetime", FakeDatetime)
        monkeypatch.setattr(scheduler, "DEBOUNCE_INTERVAL", timedelta(0))
        return self

    def start(self, use_http_server=False, **options):
        """Start or restart the app. Only the directory and the port survive a restart."""
        self.stop()
        self.app_context = create_app_context(
            self.directory, {"port": self.port, **options}, clock=lambda: self.now
        )
        self.job_service = JobService(self.app_context, use_subprocess=False)
        if not use_http_server:
            self.app = create_app(self.job_service)
            return self
        self.socket_map = {}
        self.server = create_http_server(self.job_service, self.socket_map)
        self.app, self.port = self.server.application, int(self.server.effective_port)
        self.server_thread = Thread(target=self.server.run, daemon=True)
        self.server_thread.start()
        return self

    def stop(self):
        if self.server:
            self.server.task_dispatcher.shutdown()
            self.server.trigger.pull_trigger(lambda: wasyncore.close_all(self.socket_map))
            self.server_thread.join()
        if self.job_service:
            self.resume_event.set()
            self.wait_until_idle()
            self.job_service.close()
        self.job_service = self.server = None

    def wait_until_idle(self):
        """Block until no job is waiting or running."""
        while active_jobs := self.job_service.active_jobs:
            active_jobs[0].future.result()

    def run_scheduler_until_idle(self, day_offset=None, local_time=None):
        """Set the clock if a time is given, and tick until a tick enqueues no job."""
        if local_time:
            self.set_clock(day_offset, local_time)
        self.resume_event.set()
        for _ in range(MAX_SCHEDULER_TICKS):
            self.wait_until_idle()
            old_jobs = self.job_service.jobs
            scheduler.run_due_tasks(self.job_service)
            if all(job is old_jobs.get(name) for name, job in self.job_service.jobs.items()):
                if self.is_queue_paused:
                    self.pause_plan_queue()
                return
        pytest.fail(f"The scheduler still enqueued jobs after {MAX_SCHEDULER_TICKS} ticks.")

    def pause_plan_queue(self):
        """Block the plan queue between scheduler runs, so that several changes share one job."""
        self.is_queue_paused, self.resume_event = True, Event()
        self.job_service.plan_queue._executor.submit(self.resume_event.wait)

    def write_daily_sales(self, day_offset):
        path = self.directory / f"sales/{get_date(day_offset)}.csv"
        make_constant_sales(1, day_offset + 1).write_csv(path)

    def upload_sales(self, file_name, content):
        """Upload `content` through the API, wait for the import, and return the response."""
        form = {"file": (io.BytesIO(content), file_name)}
        response = self.create_client().post("/api/v1/sales", data=form)
        self.wait_until_idle()
        return response

    def append_serve_setting(self, toml_text):
        """Append `toml_text` to the `[serve]` section, which is the last of the settings file."""
        with (self.directory / "chain.toml").open("a") as file:
            file.write(f"{toml_text}\n")

    def create_users(self, *roles):
        """Create a user for each of `roles`, by default all, with the role as its name."""
        for role in roles or SITES_BY_ROLE:
            self.app_context.user_repository.save_user(role, role, SITES_BY_ROLE[role], PASSWORD)

    def create_client(self, user_name=None):
        """Return a test client, which is signed in if `user_name` is given."""
        client, repository = self.app.test_client(), self.app_context.user_repository
        if user_name:
            user = repository.issue_token(repository.find_user_by_name(user_name))
            with client.session_transaction() as session:
                session["_user_id"] = user.token
        return client

    def iter_routes(self):
        """Yield each method of each URL rule, with a URL that matches the rule."""
        for rule in self.app.url_map.iter_rules():
            pattern = re.sub(r"<[^>]*:(\w+)>", r"<\1>", rule.rule)
            names = (name for segment, name in NAME_BY_PATH_SEGMENT.items() if segment in pattern)
            path_template = pattern.translate(str.maketrans("<>", "{}"))
            path = path_template.format(name=next(names, "review"), **URL_VARIABLES)
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield Route(f"{method} {pattern}", method, f"{path}?store=north")

    def read_journal_lines(self, kind, *columns):
        """Return `columns` of the effective lines of `kind`. `author` is one of the columns."""
        with open_journal(self.directory / "plan/journal.db") as journal:
            authors = journal.list_entries().select("entry", "author")
            lines = journal.read_lines().join(authors, "entry")
        return lines.filter(kind=kind).sort("entry", "item").select(columns).rows()

    def list_journal_entries(self, kind):
        with open_journal(self.directory / "plan/journal.db") as journal:
            return journal.list_entries(kind)

    def list_planning_dates(self):
        return sorted(set(self.list_journal_entries("plan")["morning"]))

    def read_exported_list(self, name):
        return pl.read_csv(self.directory / f"plan/{name}.csv", try_parse_dates=True)

    def sum_list_units(self, name, store="north", item="soup"):
        return self.read_exported_list(name).filter(store=store, item=item)["units"].sum()
