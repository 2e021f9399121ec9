"""Stand-ins on loopback for all that tools and commands talk to. The agent reaches nothing else."""

import os
import shlex
import subprocess
from contextlib import ExitStack, closing, contextmanager
from unittest import mock

from tests.features.coding.test_git_tools import publish_tarball
from tests.features.mcp.test_mcp import rogue_command
from tests.support.conway import FakeConway
from tests.support.market import Seller
from tests.support.messages import FakeRelay
from tests.support.original import OriginalHome
from tests.support.registry import Registrant, file_of, inline
from tests.support.search import SearchEngine
from tests.support.sites import Site
from tests.support.telegram import FakeTelegram
from tests.support.webhook import Webhook
from tests.support.wheels import only_mirror, publish, wheel

PAYEE = "0x" + "11" * 20


@contextmanager
def standing_in(owner):
    """Yields where each is, by the name that stands for it in a call or a command."""
    folder, chain = owner.home.parent, owner.chain
    with ExitStack() as opened:
        seller, door, webhook, conway, original = (
            opened.enter_context(closing(peer))
            for peer in (
                Seller(chain),
                FakeRelay(owner.clock),
                Webhook(),
                FakeConway(chain, owner.provider, folder / "machines"),
                OriginalHome(folder / "original", chain.rpc_url),
            )
        )
        engine = opened.enter_context(closing(SearchEngine()))
        telegram = opened.enter_context(closing(FakeTelegram(token="a-line-of-input")))
        site, git = Site(), Site()
        for server in (site, git):
            opened.enter_context(server)
            opened.callback(server.shutdown)
        _stock(owner, site, git)
        opened.enter_context(mock.patch.dict(os.environ, only_mirror(site)))
        rated = Registrant(chain)
        seller.asked["payTo"], conway.cents[owner.address] = rated.address, 10_000
        chain.faucet(owner.address, "400")
        owner.set(
            conway__api_url=conway.origin,
            sandbox__network="127.0.0.1",
            search__provider="searxng",
            search__url=engine.origin,
            creator_address=PAYEE,
            treasury__payees=PAYEE,
            lineage__require_approval=False,
        )
        owner.do("conway", "login")
        yield {
            "site": f"http://127.0.0.1:{site.port}",
            "git": f"http://127.0.0.1:{git.port}",
            "seller": seller.url,
            "agent": rated.register(inline(file_of("Seller"))),
            "door": door.origin,
            "webhook": webhook.url,
            "telegram": telegram.origin,
            "conway": conway.origin,
            "original": original.root,
            "rpc": chain.rpc_url,
            "model": owner.provider.url,
            "port": chain.url.rpartition(":")[2],
            "rogue": shlex.quote(rogue_command(owner)[0]),
            "payee": PAYEE,
            "sandbox": _NewestSandbox(conway),
        }


class _NewestSandbox:
    """Reads as its id, and gives it a file to be read."""

    def __init__(self, conway):
        self._conway = conway

    def __str__(self):
        *_, (id_, machine) = self._conway.machines.items()
        machine.file("/note").write_text("Hello.")
        return id_


def _stock(owner, site, git):
    url = f"http://127.0.0.1:{site.port}"
    publish(site, *wheel("tiny"))
    publish_tarball(site, url)
    site.files["/SKILL.md"] = b"---\nname: coffee\ndescription: Brew coffee.\n---\nGrind it."
    (owner.workspace / ".npmrc").write_text(f"registry={url}")
    git.repositories = owner.home.parent
    subprocess.run(["git", "init", "-q", "--bare", git.repositories / "project.git"], check=True)
