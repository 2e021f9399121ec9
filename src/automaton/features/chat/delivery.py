"""Sends a chat the agent's replies and files, the notices that need the owner, and its requests."""

import posixpath
from contextlib import suppress

from automaton.core.clock import DAY, MINUTE
from automaton.core.errors import AutomatonError
from automaton.core.http import NoReplyError, UnreachedError
from automaton.core.notices import Notice, NoticeKind
from automaton.core.text import Origin, excerpt, storable
from automaton.features.chat.channel import ChatRefusalError
from automaton.features.chat.formatting import Span, from_markdown, from_sentences
from automaton.features.chat.link import ChatLink, to_its_end
from automaton.features.chat.store import Queued
from automaton.runtime.redaction import known_secrets, without_secrets
from automaton.sandbox.files import Folder

# Further notices wait in their own table, so a long outage copies nothing.
_MOST_QUEUED = 50
_KEPT_SECONDS = 7 * DAY
_LATE_SECONDS = 5 * MINUTE
_BURST = 3
_GRACE_SECONDS = 2
_LEFT_OUT = (NoticeKind.DIGEST, NoticeKind.UPDATE)


class ChatDelivery:
    def __init__(self, link: ChatLink, workspace: Folder) -> None:
        self._link = link
        self._core = link.core
        self._workspace = workspace
        self._last_sent: tuple[str, str | None] = ("", None)

    def queue_what_is_new(self) -> None:
        """Queue each notice once, in the transaction that moves the chat past it."""
        core, link = self._core, self._link
        while link.outbox.count() < _MOST_QUEUED:
            if not (notices := core.notices.after(link.chat.notices_seen, 10)):
                return link.cards.show_new()
            with core.database.transaction():
                for notice in filter(self._is_wanted, notices):
                    self._queue(notice)
                link.connections.update(link.chat, notices_seen=notices[-1].id)

    def has_work(self) -> bool:
        return bool(self._link.outbox.count() or self._link.cards.outdated())

    async def send_all(self) -> None:
        """Send what is queued, in order. It raises at the first that should be tried again."""
        link, sent = self._link, 0
        while queued := link.outbox.first():
            # Cut off, it would be sent a second time.
            await to_its_end(self._send(queued), _GRACE_SECONDS)
            if (sent := sent + 1) >= _BURST and link.outbox.count():
                await self._core.clock.sleep(1)  # The pace that both apps ask for.
        for card in link.cards.outdated():
            link.cards.close(card)
            if card.message:
                with suppress(AutomatonError):  # Its buttons are void in any case.
                    await link.channel.remove_buttons(link.room, card.message)

    def _is_wanted(self, notice: Notice) -> bool:
        # A request has a card in its place, and an outage is over once word of it can be sent.
        replaced = ("`automaton approve ", self._link.outage_opening)
        if notice.kind is not NoticeKind.MESSAGE and notice.text.startswith(replaced):
            return False
        return notice.kind not in _LEFT_OUT and self._age(notice) < _KEPT_SECONDS

    def _queue(self, notice: Notice) -> None:
        core, outbox = self._core, self._link.outbox
        # Before the text is read as Markdown, which could part a secret at its underscores.
        text = without_secrets(notice.text, secrets := known_secrets(core.home, core.settings))
        spans = []
        if self._age(notice) > _LATE_SECONDS:
            spans.append(Span(f"From {core.zone.minute(notice.at)}:\n", ("i",)))
        if notice.kind is NoticeKind.MESSAGE:
            spans += from_markdown(text)
        else:
            spans += [Span(f"{notice.kind.capitalize()}: ", ("b",)), *from_sentences(text)]
        outbox.add(spans, quiet=(quiet := self._answers_the_desk(notice)))
        for path in core.notices.files_of(notice):
            try:
                outbox.add_file(posixpath.basename(path), self._read(path, secrets), quiet=quiet)
            except AutomatonError as error:
                outbox.add([Span(f"{path} was not sent. {error}")])

    def _read(self, path: str, secrets: list[str]) -> bytes:
        most, content = self._link.channel.most_bytes_out, None
        with suppress(AutomatonError):  # Its text is for the model.
            content = self._workspace.read(path)
        if content is None or len(content) > most:
            raise ChatRefusalError(f"It is gone, or larger than {most // 10**6} MB.")
        if any(storable(secret).encode() in content for secret in secrets):
            raise ChatRefusalError("It holds a key or a secret. The dashboard can download it.")
        return content

    def _answers_the_desk(self, notice: Notice) -> bool:
        """Say whether it answers what the owner typed elsewhere, and so need not ring."""
        read = self._core.inbox.claimed_by(notice.wake) if notice.wake else []
        asked = [self._core.jobs.get(each.job) for each in read if each.origin is Origin.OWNER]
        return any(job and job.hurried and not job.from_chat for job in asked[-1:])

    def _age(self, notice: Notice) -> float:
        return self._core.clock.now() - notice.at.timestamp()

    async def _send(self, queued: Queued) -> None:
        link, message = self._link, queued.message
        # If the disk is full, what has been sent stays in the outbox.
        if self._last_sent[0] != message.key:
            self._last_sent = message.key, await self._hand_over(queued)
        with self._core.database.transaction():
            link.outbox.remove(queued)
            if sent := self._last_sent[1]:
                link.cards.note_sent(message.key, sent)
                self._core.notices.clear(link.chat.job("refused"))
        if sent and message.buttons:
            with suppress(AutomatonError):  # The owner can still type.
                await link.channel.add_buttons(link.room, message, sent)

    async def _hand_over(self, queued: Queued) -> str | None:
        """Send it, and give its id if it is a text that the app has taken."""
        link = self._link
        try:
            if queued.file is None:
                return await link.channel.send(link.room, queued.message)
            if (content := link.outbox.content_of(queued)) is None:
                raise ChatRefusalError("Newer files have taken its place.")
            await link.channel.send_file(link.room, queued.message, queued.file, content)
        except ChatRefusalError as error:
            self._give_up(queued, error)
        except NoReplyError as error:
            if not (isinstance(error, UnreachedError) or link.channel.knows_repeats):
                link.outbox.mark_as_repeat(queued)
            raise
        return None

    def _give_up(self, queued: Queued, error: ChatRefusalError) -> None:
        """Tell the owner, so that one message which is always refused holds up no other."""
        link = self._link
        if queued.file:
            return link.outbox.reply(f"{excerpt(queued.file, 100)} was not sent. {error}")
        text = f"A message was not sent. {error} `automaton notices` has what the agent said."
        self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=link.chat.job("refused"))
