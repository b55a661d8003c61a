"""The state that all requests and jobs share: the workspace, the users, the clock and the plan."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path
from threading import RLock
from typing import NamedTuple
from zoneinfo import ZoneInfo

from shelfcast.config import Settings
from shelfcast.errors import InputError
from shelfcast.web.app_database import AppDatabase
from shelfcast.web.entry_service import EntryService
from shelfcast.web.plan_read_model import PlanReadModel, load_plan_read_model
from shelfcast.web.users import User, UserRepository
from shelfcast.web.workspace import APP_DATABASE_PATH, Workspace

type Clock = Callable[[], datetime]


class Configuration(NamedTuple):
    """The values that the app takes from the settings file. They are replaced together."""

    settings: Settings
    journal_path: Path
    output_directory: Path


class AppContext:
    """The app's state for `workspace`. `clock` returns the current time, in any time zone."""

    def __init__(self, workspace: Workspace, clock: Clock | None = None) -> None:
        self.workspace = workspace
        self.clock: Clock = clock or (lambda: datetime.now(UTC))
        self.started_at = self.clock()
        self._configuration = self._load_configuration()
        # Access control uses these, so that editing the file cannot change who may connect.
        self.startup_settings = self._configuration.settings
        self.app_database = AppDatabase.open_or_create(workspace.directory / APP_DATABASE_PATH)
        self.user_repository = UserRepository(self.app_database)
        self.workspace_lock = RLock()  # Serializes changes to the workspace's files.

    @property
    def settings(self) -> Settings:
        """The last valid settings of `serve`, as of the last `load_read_model`."""
        return self._configuration.settings

    @property
    def time_zone(self) -> ZoneInfo | None:
        """The chain's time zone, or None for the machine's."""
        return ZoneInfo(name) if (name := self.settings.time_zone) else None

    @property
    def today(self) -> date:
        """The current date in the chain's time zone."""
        return self.get_local_time().date()

    def get_local_time(self) -> datetime:
        """Return the current time in the chain's time zone."""
        return self.clock().astimezone(self.time_zone)

    def to_utc_datetime(self, local_time: time) -> datetime:
        """Return today's `local_time` in UTC.

        At a daylight saving transition, a skipped time moves an hour later, and a repeated time
        means its first occurrence.
        """
        return datetime.combine(self.today, local_time, self.time_zone).astimezone(UTC)

    def load_read_model(self) -> PlanReadModel | None:
        """Reload the settings, and return the latest plan's read model, or None if it has none."""
        # An invalid settings file must stop only the jobs, and not the stores' entries.
        with suppress(InputError):
            self._configuration = self._load_configuration()
        configuration = self._configuration
        return load_plan_read_model(configuration.journal_path, configuration.output_directory)

    def create_entry_service(self, read_model: PlanReadModel, user: User) -> EntryService:
        """Return a service that records `user`'s entries on `read_model`'s business date."""
        business_date = read_model.get_business_date(self.today)
        return EntryService(read_model, self.app_database, user, business_date)

    def _load_configuration(self) -> Configuration:
        workspace = self.workspace
        return Configuration(
            workspace.load_settings("serve"),
            workspace.journal_path,
            workspace.get_output_directory(),
        )
