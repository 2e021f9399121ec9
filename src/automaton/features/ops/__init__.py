"""Helps an owner operate an agent: notifications, alerts, metrics, `doctor` and autostart.

`commands` has what the owner types, and `component` what runs in the agent's process. `alerts` and
`updates` raise notices, and `notifier` sends every notice to the owner's `channels`. `doctor` runs
the checks of `home_checks`, `outside_checks` and the other features.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import FetchedUrl, Host
from automaton.core.settings import Section


class AlertSettings(Section):
    runway_days: float = Field(
        3, ge=0, le=36_500, description="A shorter runway raises an alert; 0 for none."
    )
    errors_per_hour: int = Field(
        10, ge=0, le=1000, description="So many failed tool calls raise one; 0 for none."
    )
    denials_per_hour: int = Field(
        10, ge=0, le=1000, description="So many calls denied by policy raise one; 0 for none."
    )
    digest_hour: int = Field(8, ge=0, le=23, description="The daily digest's hour, in `timezone`.")


class MetricsSettings(Section):
    port: int | None = Field(None, ge=1, le=65_535, description="Serves /metrics to Prometheus.")
    host: Host = Field("127.0.0.1", description="The address that it listens on.")


ALERTS = Setting("alerts", AlertSettings, inherited=True)
METRICS = Setting("metrics", MetricsSettings, inherited=False)
UPDATES_URL = Setting[str | None](
    "updates_url",
    FetchedUrl | None,  # type: ignore[arg-type]
    inherited=False,
    field_info=Field(
        None, description="A JSON document that names the newest release, read once a day."
    ),
)

FEATURE = Feature(
    __name__,
    settings=[ALERTS, METRICS, UPDATES_URL],
    commands={"Operate": ["doctor", "autostart", "notify", "metrics"]},
    hooks={
        "doctor": "doctor:named_checks",
        "component": "component:Operations",
        "after_init": "keep_running:offer_autostart",
        "secrets": "channels:channel_urls",
    },
)
