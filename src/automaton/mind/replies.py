"""Decides which of the model's words go to the owner."""

from itertools import takewhile

from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.mind.conversation import Conversation, Exchange
from automaton.mind.journal import Wake
from automaton.tools.tool import Effect

# An answer to a question may need a look at something first.
_TURNS_TO_ANSWER_IN = 3


def pass_on_reply(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner the newest turn's text if it is a reply, or may answer their interruption."""
    turn = wake.turns[-1]
    if turn.calls:
        if wake.interrupted and len(wake.counted_turns) <= _TURNS_TO_ANSWER_IN:
            _tell(core, conversation, conversation.exchanges[-1], turn.text)
    elif turn.is_reply:
        _tell(core, conversation, conversation.exchanges[-1], wake.reply_so_far().strip())


def pass_on_last_words(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner what stood beside the last calls of a wake that ended with no reply."""
    if wake.counted_turns and wake.turns[-1].is_cut_reply:
        unfinished = f"{wake.reply_so_far().strip()}\n[The reply was cut off here.]"
        return _tell(core, conversation, conversation.exchanges[-1], unfinished)
    own = (each for each in reversed(conversation.exchanges) if each.turn.wake == wake.id)
    untold = []
    for each in takewhile(lambda each: not each.replies, own):
        if each.turn.text:
            untold.append(each)
            # Words beside a sleep are often only a good night, with the answer before them.
            if any(call.effect != Effect.SLEEP for call in each.turn.calls):
                break
    for each in reversed(untold):
        _tell(core, conversation, each, each.turn.text)


def _tell(core: Core, conversation: Conversation, exchange: Exchange, text: str) -> None:
    if text:
        core.notices.tell(NoticeKind.MESSAGE, text, wake=exchange.turn.wake)
        exchange.told = True
        conversation.save(exchange)
