"""Conway Cloud: an optional back end for thinking, commands, domains and children."""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import (
    Identifier,
    Url,
)
from automaton.core.settings import Section


class ConwaySettings(Section):
    api_url: Url = Field("https://api.conway.tech", description="Conway Cloud's control plane.")
    domains_url: Url | None = Field(
        None, description="Its domains service: api.conway.domains, or an `api_url` of your own."
    )
    sandbox_id: Identifier | None = Field(
        None,
        description="Where `sandbox.backend = conway` runs commands.",
    )


CONWAY = Setting("conway", ConwaySettings, inherited=True)
USUAL_SELLERS = {"conway": ["conway.tech"]}

FEATURE = Feature(
    __name__,
    settings=[CONWAY],
    commands={"Set up": ["conway"]},
    hooks={
        "component": "component:ConwayComponent",
        "checks": "checks:checks",
        "usual_sellers": ":USUAL_SELLERS",
        "withdrawal_remarks": "hooks:withdrawal_remarks",
        "before_last_payout": "hooks:return_credits",
        "import_account": "admin:IMPORTED_ACCOUNT",
    },
    choices={
        "models.payment": {"conway": "purse:CREDITS"},
        "reseller": {"conway": "cloud:reseller"},
        "sandbox.backend": {"conway": "cloud:remote_shell"},
        "lineage.host": {"conway": "host:open_host"},
    },
)
