"""Stores what the paired owner sent, and passes their messages on to the conversation."""

import re
from collections.abc import Sequence
from pathlib import Path

from automaton.agent import talk
from automaton.agent.journal import Journal
from automaton.agent.wake_queue import WakeQueue
from automaton.core.errors import AutomatonError, OutageError
from automaton.core.home import scratch_folder
from automaton.core.jobs import JobState
from automaton.core.notices import NoticeKind
from automaton.core.text import excerpt, paragraphs, storable
from automaton.features.chat.channel import Arrivals, ChatFile, ChatRefusalError, Incoming
from automaton.features.chat.link import ChatLink
from automaton.features.chat.slash import command_in, is_message, word_of
from automaton.money.funds import Funds

_ALBUM_SECONDS = 1
_MOST_DOWNLOAD_FAILURES = 8
_LONGEST_NAME_BYTES = 240


class ChatIntake:
    def __init__(self, link: ChatLink) -> None:
        self._link = link
        self._core = link.core
        self._awaited: talk.Posted | None = None

    def store(self, arrivals: Arrivals, greeting: str) -> None:
        """Keep the owner's events together with the cursor. Anyone else's leave no trace."""
        link, chat = self._link, self._link.chat
        possible = [event for event in arrivals.events if chat.may_be_owner(event)]
        if not possible and arrivals.cursor == chat.cursor:
            return
        with self._core.database.transaction():
            for event in possible:
                if not link.chat.paired:
                    self._pair(event, greeting)
                elif link.chat.may_be_owner(event):
                    link.inbox.add(event)
            link.connections.update(chat, cursor=arrivals.cursor)

    def next_waiting(self) -> Incoming | None:
        return next(filter(is_message, self._link.inbox.waiting()), None)

    async def pass_on(self, event: Incoming) -> None:
        """Pass on one message, or an album. It raises only if it should be tried again."""
        link, events = self._link, [event]
        if event.album:
            await self._core.clock.sleep(_ALBUM_SECONDS)
            waiting = link.inbox.waiting()
            events = [e for e in waiting if e.album == event.album and is_message(e)] or events
        try:
            with scratch_folder() as folder:
                attachments = enumerate(file for each in events for file in each.files)
                files = [await self._fetch(file, folder / str(n)) for n, file in attachments]
                self._post(events, files)
        except AutomatonError as error:
            if isinstance(error, OutageError) and not self._only_files_fail():
                raise
            with self._core.database.transaction():
                link.answer(event, f"That message was not passed on. {error}")
                for each in events:
                    link.inbox.finish(each)

    def explain_silence(self) -> None:
        """Tell the owner if the wake that read their last message has ended without a word."""
        core, posted = self._core, self._awaited
        if posted is None or (wake := core.inbox.wake_of(posted.message)) is None:
            return
        if Journal(core.database, core.clock).ending_of(wake) is None:
            return
        self._awaited, job = None, core.jobs.get(posted.job)
        cancelled = job and job.ending is JobState.CANCELLED
        if not cancelled and not core.notices.after(posted.newest_notice, 1):
            self._link.outbox.reply("It read that, and went to sleep without a reply.")

    def _only_files_fail(self) -> bool:
        """Say whether a download keeps failing while the app is up, and so holds up the rest."""
        link, job = self._link, self._link.chat.job
        downloads, polls = (link.retries.of(job(work)).failures for work in ("download", "receive"))
        return downloads >= _MOST_DOWNLOAD_FAILURES and not polls

    def _pair(self, event: Incoming, greeting: str) -> None:
        link, chat, command = self._link, self._link.chat, command_in(event)
        if not (command and command.word == "start" and chat.has_code(command.rest)):
            return
        if self._core.clock.now() <= chat.code_expires_at:
            link.connections.pair(chat, event)
            link.inbox.add(event)
            link.answer(event, greeting)
        else:
            text = f"The code came too late. Run `automaton connect {chat.app}` again."
            self._core.notices.tell(NoticeKind.FAULT, text, dedupe_key=chat.job("code"))

    async def _fetch(self, attachment: ChatFile, folder: Path) -> Path:
        channel = self._link.channel
        try:
            if attachment.size > channel.most_bytes_in:
                raise ChatRefusalError(
                    f"{channel.title} hands over at most {channel.most_bytes_in // 2**20} MB. "
                    "Use `automaton say --file` or the dashboard."
                )
            content = await channel.download(attachment)
        except ChatRefusalError as error:
            name = excerpt(attachment.name, 100)
            raise ChatRefusalError(f"{name} could not be fetched. {error}") from None
        folder.mkdir()
        (path := folder / _file_name(attachment.name)).write_bytes(content)
        return path

    def _post(self, events: Sequence[Incoming], files: list[Path]) -> None:
        """Post them as one message, in the transaction that marks them as acted on."""
        core, link = self._core, self._link
        text, quoted = paragraphs(*map(_own_words, events)), paragraphs(*(e.quoted for e in events))
        with core.database.transaction():
            if not sum(map(link.inbox.finish, events)):
                return  # A cancel has overtaken them.
            new = link.chat.fresh or "new" in map(word_of, events)
            if text or quoted or files:
                text = text or ("(Forwarded without a comment.)" if quoted else "(No comment.)")
                self._awaited = talk.say(
                    core, text, files=files, new=new, from_chat=True, forwarded=quoted
                )
                new, reply = False, self._why_it_waits()
            elif "new" in map(word_of, events):
                reply = "Your next message starts a fresh conversation."
            else:
                reply = events[0].unreadable or "Only text, photos and files can be read here."
            link.connections.update(link.chat, fresh=new)
            if reply:
                link.outbox.reply(reply)

    def _why_it_waits(self) -> str | None:
        core, link = self._core, self._link
        if core.switch.was_paused_from(link.app):
            return f"Your message is kept. It is paused; {link.channel.prefix}resume lets it go on."
        if reason := talk.why_it_cannot_think(core):
            return f"Your message is kept. {reason}"
        blocked = WakeQueue(core, Funds(core)).blocked
        return f"Your message is kept, and may have to wait. {blocked.text}" if blocked else None


def _own_words(event: Incoming) -> str:
    return command.rest if (command := command_in(event)) else event.text


def _file_name(given: str) -> str:
    """Keep the end of the last step of a name, which may be any text."""
    name = re.split(r"[/\\\0]", storable(given))[-1].encode()[-_LONGEST_NAME_BYTES:]
    return name.decode(errors="ignore") if name.strip(b".") else "file"
