"""Stores what a model has read and answered, and turns it into the next request.

A conversation grows only at its end, so that providers can cache all that came before, until
`shortening` rewrites its old exchanges.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

from automaton.agent.journal import OWNERS_CONVERSATION, Call, Journal, Turn, Wake
from automaton.agent.outputs import result_stub
from automaton.agent.pictures import Picture, from_column, to_column
from automaton.core.base import Core
from automaton.core.database import Row
from automaton.core.text import Exposure, paragraphs
from automaton.models.messages import (
    Content,
    Image,
    ModelMessage,
    ModelResponse,
    ToolResult,
    UserMessage,
    UserText,
)
from automaton.models.request import InferenceRequest


@dataclass(frozen=True)
class Prompt:
    """Holds what the model reads before a turn, in parts by how long they stay."""

    background: str = ""
    """The briefing and recalled memories, which can be given anew."""
    news: str = ""
    """Timers, outcomes, and all other messages that are not the owner's."""
    said: str = ""
    """The owner's words, or the request of a subtask or a stranger."""
    status: str = ""
    flagged: bool = False
    """Whether the screen flagged any of it."""
    pictures: tuple[Picture, ...] = ()
    """Those that the owner handed in. They give way as results do."""


class Form(IntEnum):
    """Says how much of an exchange is still sent."""

    WHOLE = 0
    STUBS = 1  # Long results and arguments are replaced by the names of files.
    WORDS = 2  # Only what the owner said and was told.


@dataclass(frozen=True)
class SentResult:
    """Holds a call's result as far as it is still sent."""

    call: Call
    text: str
    pictures: tuple[Picture, ...] = ()


@dataclass
class Exchange:
    """Holds one turn with its prompt. A conversation can be cut between any two."""

    turn: Turn
    prompt: Prompt
    response: ModelResponse
    form: Form = Form.WHOLE
    told: bool = False
    """Whether the turn's text went to the owner."""

    @property
    def flagged(self) -> bool:
        calls = self.turn.calls if self.form is Form.WHOLE else ()
        return self.prompt.flagged or any(call.flagged for call in calls)

    @property
    def replies(self) -> str:
        """Join all that the turn said to the owner."""
        turn = self.turn
        text = turn.text if self.told or not turn.calls else ""
        return paragraphs(text, *(call.told_to_owner for call in turn.calls))

    def results(self) -> list[SentResult]:
        calls = self.turn.calls
        if self.form is Form.WHOLE:
            return [SentResult(call, call.result or "", call.pictures) for call in calls]
        stubbed = calls if self.form is Form.STUBS else ()
        return [SentResult(call, result_stub(self.turn, n)) for n, call in enumerate(stubbed)]


class Conversation:
    def __init__(
        self, core: Core, journal: Journal, wake: Wake, tools: Sequence[dict[str, Any]]
    ) -> None:
        """Load the one that `wake` belongs to. It is empty if nothing of it was saved."""
        self._database = core.database
        self._home = core.home
        self.zone = core.zone
        self._journal = journal
        self._wake = wake
        self._tools = tools
        self._cache_key = f"{core.database.recall('born_at')}"
        self.instructions = ""
        self.summary = ""
        """Stands for the exchanges that have left."""
        self.exposure = Exposure.NONE
        self.counted_tokens: int | None = None
        """The provider's count up to the last answer. None once anything before that changed."""
        self.exchanges: list[Exchange] = []
        self._load()

    @property
    def is_owners(self) -> bool:
        return self._wake.conversation == OWNERS_CONVERSATION

    def request(self, prompt: Prompt, *, can_shrink: bool = False) -> InferenceRequest:
        messages = _merged(self._messages(prompt))
        request = InferenceRequest.of(self.instructions, self._tools, messages, self.counted_tokens)
        cache_key = f"automaton-{self._cache_key}-{'owner' if self.is_owners else 'other'}"
        needs_reply = not self._wake.turns or bool(prompt.said or prompt.news)
        question = (self._wake.id, len(self._wake.turns), prompt.news, prompt.said)
        request = replace(request, question=repr(question))
        return replace(request, cache_key=cache_key, can_shrink=can_shrink, needs_reply=needs_reply)

    def text(self) -> str:
        """Join all that the model can read in it."""
        texts = [self.summary]
        for each in self.exchanges:
            texts += (each.prompt.background, each.prompt.news, each.prompt.said, each.replies)
            texts += (result.text for result in each.results())
        return "\n".join(texts)

    def add(self, turn: Turn, prompt: Prompt, response: ModelResponse) -> None:
        self.exchanges.append(Exchange(turn, prompt, response))
        read, written = response.usage.input_tokens, response.usage.output_tokens
        self.counted_tokens = read + written if read else None
        self.save(self.exchanges[-1])

    def expose(self, exposure: Exposure) -> None:
        self.exposure = max(self.exposure, exposure)

    def instruct(self, instructions: str) -> None:
        if instructions != self.instructions:
            self.instructions, self.counted_tokens = instructions, None

    def join_job(self, job: int) -> None:
        """Make the wake part of the job, and move its exchanges to the owner's conversation."""
        own, summary, exposure = self._wake.conversation, self.summary, self.exposure
        instructions, self._wake.job = self.instructions, job
        with self._database.transaction():
            move = "UPDATE exchanges SET conversation = ? WHERE conversation = ?"
            self._database.run(move, OWNERS_CONVERSATION, own)
            self._database.run("DELETE FROM conversations WHERE id = ?", own)
            self._journal.save_wake(self._wake)
            self.summary = ""
            self._load()
            self.instruct(instructions)
            self.expose(exposure)
            if self._wake.turns:
                self.summary, self.counted_tokens = paragraphs(self.summary, summary), None
            self.save()

    def rewrite(self, changed: Sequence[Exchange], gone: Sequence[Exchange] = ()) -> None:
        """Save exchanges that were shortened, and remove others."""
        removed = {each.turn.id for each in gone}
        self.exchanges = [each for each in self.exchanges if each.turn.id not in removed]
        self.counted_tokens = None
        with self._database.transaction():
            self.save(*changed)
            for turn in removed:
                self._database.run("DELETE FROM exchanges WHERE turn = ?", turn)

    def save(self, *exchanges: Exchange) -> None:
        """Save its summary and exposure, and these of its exchanges."""
        number = self._wake.conversation
        with self._database.transaction():
            self._database.run(
                "INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?, ?)",
                *(number, self.instructions, self.summary, self.exposure, self.counted_tokens),
            )
            for each in exchanges:
                self._database.run("DELETE FROM exchanges WHERE turn = ?", each.turn.id)
                self._database.insert(
                    "exchanges",
                    turn=each.turn.id,
                    conversation=number,
                    **vars(each.prompt) | {"pictures": to_column(each.prompt.pictures)},
                    response=each.response.stored,
                    form=each.form,
                    told=each.told,
                )

    def _load(self) -> None:
        number = self._wake.conversation
        if row := self._database.row("SELECT * FROM conversations WHERE id = ?", number):
            self.instructions, self.summary = row["instructions"], row["summary"]
            self.exposure, self.counted_tokens = Exposure(row["exposure"]), row["counted_tokens"]
        # The wake's own turns are shared with it, so that their results appear here as they come.
        turns = {t.id: t for t in (*self._journal.turns_in(number), *self._wake.turns)}
        sql = "SELECT * FROM exchanges WHERE conversation = ? ORDER BY turn"
        self.exchanges = [_exchange(r, turns[r["turn"]]) for r in self._database.rows(sql, number)]

    def _messages(self, prompt: Prompt) -> Iterator[ModelMessage]:
        yield self._request([], Prompt(background=self.summary))
        results: list[SentResult] = []
        for each in self.exchanges:
            yield self._request(results, each.prompt)
            yield each.response
            results = each.results()
        yield self._request(results, prompt)

    def _request(self, results: list[SentResult], prompt: Prompt) -> UserMessage:
        text = paragraphs(prompt.background, prompt.news, prompt.said)
        if text or not results:
            text = paragraphs(text, prompt.status)
        elif prompt.status:
            # On the last result: a user message would make providers drop the reasoning.
            results = [
                *results[:-1],
                replace(results[-1], text=f"{results[-1].text}\n{prompt.status}"),
            ]
        returns = [
            ToolResult(each.call.name, self._content(each.text, each.pictures), each.call.call_id)
            for each in results
        ]
        said = [UserText(self._content(text, prompt.pictures))] if text else []
        return UserMessage([*returns, *said])

    def _content(self, text: str, pictures: Sequence[Picture]) -> Content:
        return [text, *map(self._loaded, pictures)] if pictures else text

    def _loaded(self, picture: Picture) -> str | Image:
        try:
            content = (self._home.records / picture.path).read_bytes()
        except FileNotFoundError:
            return "[a picture was here, but its file has been deleted]"
        return Image(content, picture.media_type, picture.tokens)


def _merged(messages: Iterator[ModelMessage]) -> list[ModelMessage]:
    """Make the two sides alternate, as many chat templates demand."""
    merged: list[ModelMessage] = []
    for message in messages:
        if message.is_empty:
            continue
        match merged[-1:], message:
            case (
                [UserMessage(parts=[*first, UserText(content=earlier)])],
                UserMessage(parts=[UserText(content=later)]),
            ):
                merged[-1] = UserMessage([*first, UserText(_joined(earlier, later))])
            case [UserMessage() as before], UserMessage():
                merged[-1] = UserMessage([*before.parts, *message.parts])
            case [ModelResponse() as before], ModelResponse():
                merged[-1] = before.followed_by(message)
            case _:
                merged.append(message)
    return merged


def _joined(*contents: Content) -> Content:
    if len(texts := [each for each in contents if isinstance(each, str)]) == len(contents):
        return paragraphs(*texts)
    return [item for each in contents for item in ([each] if isinstance(each, str) else each)]


def _exchange(row: Row, turn: Turn) -> Exchange:
    texts = row["background"], row["news"], row["said"], row["status"]
    prompt = Prompt(*texts, row["flagged"], from_column(row["pictures"]))
    response = ModelResponse(row["response"])
    return Exchange(turn, prompt, response, Form(row["form"]), bool(row["told"]))
