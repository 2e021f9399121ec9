"""Adds each connected chat to what `doctor` tries. It leaves the messages to the agent."""

from collections.abc import Iterator
from functools import partial

from automaton.core.errors import AutomatonError
from automaton.core.retries import Retries
from automaton.features.chat.channel import ChatSetupError
from automaton.features.chat.connections import WORK, Chat, ChatConnections
from automaton.runtime.checks import CHECKS, Check, CheckResult, Examination, failed, ok, warning


async def connection(exam: Examination, chat: Chat) -> CheckResult:
    core, again = exam.core, f"Run `automaton connect {chat.app}` again."
    try:
        channel = ChatConnections(core).channel(chat, exam.bank.wallet.http)
    except AutomatonError:
        return failed("Its token is gone, or private/chat.json is damaged.", again)
    try:
        await channel.identify()
    except ChatSetupError as error:
        return failed(str(error), again)
    except AutomatonError:
        return warning(f"{chat.title} cannot be reached.", "Check the network and any proxy.")
    if not chat.paired:
        expired = core.clock.now() > chat.code_expires_at
        mend = again if expired else "Send the code to the running agent."
        return warning("It takes the token, but no account is paired.", mend)
    retries = Retries(core.database, core.clock)
    if any(retries.of(chat.job(work)).keeps_failing for work in WORK):
        return warning("It takes the token, but the chat keeps failing.", "See `automaton status`.")
    return ok("It takes the token, and an account is paired.")


@CHECKS
def checks(exam: Examination) -> Iterator[tuple[str, Check]]:
    for chat in ChatConnections(exam.core).all():
        yield chat.app, partial(connection, exam, chat)
