"""Decides which of the model's words go to the owner."""

from itertools import takewhile

from automaton.core.base import Core
from automaton.core.notices import NoticeKind
from automaton.mind.conversation import Conversation, Exchange
from automaton.mind.journal import Wake
from automaton.tools.tool import Effect

_LONGEST_REMARK_CHARACTERS = 80


def pass_on_reply(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner the newest turn's text if it is or ends a reply, or may answer them."""
    turn, text = wake.turns[-1], wake.reply_so_far().strip()
    ends_cut_reply = text != turn.text
    if turn.is_reply or (turn.calls and (wake.interrupted or ends_cut_reply)):
        _tell(core, conversation, conversation.exchanges[-1], text)


def pass_on_unfinished(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner the parts of a cut reply that is not going to be finished."""
    if unfinished := wake.reply_so_far(only_cut=True).strip():
        text = f"{unfinished}\n[The reply was cut off here.]"
        _tell(core, conversation, conversation.exchanges[-1], text)


def pass_on_last_words(core: Core, wake: Wake, conversation: Conversation) -> None:
    """Tell the owner what stood beside the calls of a wake that ended with no reply."""
    pass_on_unfinished(core, wake, conversation)
    counted = {turn.id for turn in wake.counted_turns}
    own = [each for each in conversation.exchanges if each.turn.id in counted]
    if any(each.turn.text and not each.turn.calls for each in own):
        return
    chosen = []
    for each in takewhile(lambda each: not each.replies, reversed(own)):
        if each.turn.text:
            chosen.append(each)
            # Words beside a sleep are often only a good night, with the answer before them.
            if any(call.effect != Effect.SLEEP for call in each.turn.calls):
                break
    # So may all later words be. What outweighs them is likely the answer.
    heard = sum(len(each.replies) for each in own) + sum(len(each.turn.text) for each in chosen)
    earlier = (each for each in own if not each.told and each not in chosen)
    longest = max(earlier, key=lambda each: len(each.turn.text), default=None)
    if longest and len(longest.turn.text) > max(heard, _LONGEST_REMARK_CHARACTERS):
        chosen.append(longest)
    for each in reversed(chosen):
        _tell(core, conversation, each, each.turn.text)


def _tell(core: Core, conversation: Conversation, exchange: Exchange, text: str) -> None:
    if text:
        core.notices.tell(NoticeKind.MESSAGE, text, wake=exchange.turn.wake)
        exchange.told = True
        conversation.save(exchange)
