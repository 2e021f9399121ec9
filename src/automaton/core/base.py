"""Opens one agent's home."""

from automaton.core.audit import Audit
from automaton.core.clock import Clock
from automaton.core.database import Database
from automaton.core.errors import SettingsError
from automaton.core.home import Home
from automaton.core.inbox import Inbox
from automaton.core.jobs import Jobs
from automaton.core.notices import Notices
from automaton.core.process import AgentProcess
from automaton.core.settings import Settings
from automaton.core.settings_file import SettingsFile
from automaton.core.switch import Switch
from automaton.core.zones import Zone


class Core:
    """Bundles an open home's settings, database, switch and the stores that everything uses."""

    def __init__(
        self,
        home: Home,
        clock: Clock | None = None,
        *,
        database: Database | None = None,
        settings_file: SettingsFile | None = None,
    ) -> None:
        """Open `home`. Pass `database` or `settings_file` to stand in for a damaged one."""
        if database is None:
            home.require_agent()
        self.home = home
        self.clock = clock or Clock()
        self.settings_file = settings_file or SettingsFile(home.settings)
        self.switch = Switch(home, self.clock)
        self.process = AgentProcess(home)
        self.database = database or Database(home.database)
        self.inbox = Inbox(self.database, self.clock)
        self.jobs = Jobs(self.database, self.clock, self.inbox)
        self.notices = Notices(self.database, self.clock)
        self.audit = Audit(self.database, self.clock)

    @property
    def settings(self) -> Settings:
        return self.settings_file.current

    @property
    def zone(self) -> Zone:
        """Give the owner's time zone, or UTC while the settings cannot be read."""
        try:
            return Zone(self.settings.timezone)
        except SettingsError:
            return Zone()
