"""Looks after credits when money leaves an agent. One that has none loads no more than this."""

from automaton.core.base import Core
from automaton.core.fields import Address
from automaton.features.children.public import BEFORE_LAST_PAYOUT
from automaton.runtime.hooks import WITHDRAWAL_REMARKS


@WITHDRAWAL_REMARKS
def withdrawal_remarks(core: Core, *, retiring: bool) -> list[str]:
    if core.database.recall("conway:credits") is None:
        return []
    from automaton.plugins.conway import admin

    return admin.left_behind(core)


@BEFORE_LAST_PAYOUT
async def return_credits(core: Core, to: Address) -> None:
    if core.home.stored_secret("CONWAY_API_KEY"):
        from automaton.plugins.conway import admin

        await admin.return_credits(core, to)
