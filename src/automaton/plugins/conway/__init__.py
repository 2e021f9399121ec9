"""Makes Conway Cloud an optional back end for thinking, commands, domains and children.

Start at `cloud.py`, which builds the parts of an account. `api`, `client` and `sign_in` speak to
Conway. `purse`, `credits`, `top_ups` and `paying` look after the money, and `sandboxes`, `leases`
and `domains` after what it buys. `FEATURE`, below, names the files that join these to the kernel.
"""

from pydantic import Field

from automaton.core.features import Feature, Setting
from automaton.core.fields import Identifier, Url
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
KEY_VARIABLE = "CONWAY_API_KEY"
USUAL_SELLERS = {"conway": ["conway.tech"]}
NOT_INHERITED = ["conway.sandbox_id"]
HOST_COST = (
    "in a Conway sandbox with 1 GB, for which the root's credits pay rent every month "
    "(`automaton conway sandbox list` has the prices)"
)

FEATURE = Feature(
    __name__,
    settings=[CONWAY],
    commands={"Set up": ["conway"]},
    hooks={
        "component": "component:ConwayComponent",
        "checks": "hooks:checks",
        "usual_sellers": ":USUAL_SELLERS",
        "not_inherited": ":NOT_INHERITED",
        "withdrawal_remarks": "hooks:withdrawal_remarks",
        "before_last_payout": "hooks:return_credits",
        "import_account": "hooks:IMPORTED_ACCOUNT",
    },
    choices={
        "models.payment": {"conway": "purse:CREDITS"},
        "reseller": {"conway": "reseller:open_reseller"},
        "sandbox.backend": {"conway": "cloud:remote_shell"},
        "lineage.host": {"conway": "host:open_host"},
        "lineage.host_cost": {"conway": ":HOST_COST"},
    },
)
