"""The original's account at Conway Cloud."""

import asyncio
from typing import Protocol

from automaton.core.base import Core
from automaton.core.errors import AutomatonError
from automaton.core.features import Hook
from automaton.core.fields import Address
from automaton.core.settings_file import set_setting
from automaton.core.usd import Usd
from automaton.models.selection import Model
from automaton.plugins.importer.original import Manifest, Original
from automaton.plugins.importer.settings import Choices, Translation

KEY_VARIABLE = "CONWAY_API_KEY"


class VendorAccount(Protocol):
    def keep_owner(self, core: Core, key: str, address: Address) -> None:
        """Note whose account an API key is."""

    async def read_credits(self, core: Core) -> Usd:
        """Book the account's credits, and give their sum."""


IMPORT_ACCOUNT = Hook[VendorAccount]("import_account")


def bring_account(core: Core, original: Original, choices: Choices, manifest: Manifest) -> None:
    if (account := next(iter(IMPORT_ACCOUNT), None)) is None:
        return
    config, translation = original.config, Translation(original, core.settings_file, manifest)
    translation.put_url("conwayApiUrl", "conway.api_url", choices.conway_url)
    if sandbox := config.text("sandboxId"):
        translation.put(config, "sandboxId", "conway.sandbox_id", sandbox)
        manifest.notes.append(
            f"The sandbox {sandbox} bills until it is deleted, and may hold the original with the "
            "key. Commands now run on this machine."
        )
    if not (key := original.api_keys.get(KEY_VARIABLE)):
        return
    # As in the original, a key or a server of the owner's own goes before Conway's credits.
    model = Model(core.settings.models.normal, core.settings.models.base_url)
    if not (model.compatible_url or model.key_variable in original.api_keys or choices.budget):
        set_setting(core.settings_file, "models.payment", "conway")
    if original.signed_in_for(key):
        account.keep_owner(core, key, original.address)
    else:
        manifest.notes.append(
            "Nothing shows whose account its Conway key is, so no credits are bought until "
            "`automaton conway login`."
        )


def open_credits(core: Core, manifest: Manifest) -> Usd | None:
    """None if it has no account, or Conway does not say."""
    account = next(iter(IMPORT_ACCOUNT), None)
    if not account or not core.home.stored_secret(KEY_VARIABLE):
        return None
    try:
        return asyncio.run(account.read_credits(core))
    except AutomatonError as error:
        manifest.notes.append(
            f"Its Conway credits cannot be read, and are booked at their first reading. {error}"
        )
        return None
