"""Provides `web_fetch`: a page, a document or a picture from the web, in pages of Markdown."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, TypeAdapter

from automaton.agent.outputs import MOST_RESULT_CHARACTERS
from automaton.agent.policy import OpenTo, Risk
from automaton.agent.readers import FileView, page_asked, view_file
from automaton.agent.tool import Context, Effect, Result, tool
from automaton.core.address_guard import canonical_host
from automaton.core.errors import AutomatonError
from automaton.core.fields import FetchedUrl
from automaton.core.text import Origin, count, excerpt
from automaton.features.reading.download import Download, StatusError, download, refuse_own_server
from automaton.features.reading.parsing import parse
from automaton.features.reading.recent import Recent
from automaton.sandbox.vault import Vault, masked

# The rest of a result is for notes, and for what a page repeats of the one before.
_PAGE_CHARACTERS = MOST_RESULT_CHARACTERS - 1200
_HTML_START = re.compile(rb"\s*<(!doctype html|html|head|body)\b", re.IGNORECASE)
_FENCE = re.compile(r"^[ >*+\d.-]{0,24}(`{3,20})([\w+#-]{0,30})$", re.MULTILINE)
_TABLE_HEAD = re.compile(r"^\|.{0,300}\n\|( --- \|){1,50}\n", re.MULTILINE)


def _checked_url(typed: str) -> str:
    """Drop any fragment but one that asks for a page."""
    url, page = page_asked(typed.strip())
    return TypeAdapter(FetchedUrl).validate_python(url) + (f"#page={page}" if page else "")


@tool("web", Risk.SAFE, OpenTo.STRANGERS, everyday=True)
async def web_fetch(
    context: Context,
    url: Annotated[str, AfterValidator(_checked_url)],
    page: Annotated[int, Field(ge=1)] = 1,
) -> Result:
    """Read a web page or document."""
    address = page_asked(url)[0]
    got = await _fetched(context, address, anew=page == 1 and url == address)
    view = await _viewed(context, got, url.removeprefix(address))
    pages = pages_of(view.text)
    if page > len(pages):
        raise AutomatonError(f"It has only {count(len(pages), 'page')}.")
    moved = f"[from {excerpt(got.url, 300)}]\n" if got.url != address else ""
    more = f"; continue with page={page + 1}" if page < len(pages) else ""
    place = f"\n[page {page} of {len(pages)}{more}]" if len(pages) > 1 else ""
    return Result(
        _masked(context, moved) + (pages[page - 1] or "[empty reply]") + place,
        Effect.OBSERVED,
        canonical_host(urlsplit(got.url).hostname or ""),
        pictures=view.pictures if page == 1 else (),
    )


async def _fetched(context: Context, url: str, *, anew: bool) -> Download:
    own_ports = None
    if context.origin is not Origin.STRANGER:
        await context.shell.loopback.refresh()
        refuse_own_server(url, own_ports := context.shell.loopback.ports)
    if (guard := context.shell.guard).closed:
        why = "." if context.origin is Origin.STRANGER else ": the owner's sandbox.network is none."
        raise AutomatonError(f"There is no network here{why}")
    # By workspace, so that a stranger never gets what another conversation fetched.
    recent, key = context.component(Recent), (context.workspace.root, url)
    if not anew and (kept := recent.get(Download, key)):
        return kept
    try:
        got = await download(url, guard, own_ports)
    except StatusError as error:
        # An API explains itself in a line. A page's explanation is lost among its markup.
        plain = re.search("json|text/plain", error.reply.headers.get("content-type", ""))
        said = excerpt(_masked(context, error.reply.text), 300) if plain else ""
        raise AutomatonError(f"{error} It says: {said}" if said else str(error)) from None
    recent.keep(key, got, len(got.content))
    return got


async def _viewed(context: Context, got: Download, fragment: str) -> FileView:
    """Go by the bytes first, since servers often declare a document as something else."""
    name = excerpt(got.url, 200)
    if view := await view_file(context, name + fragment, got.content):
        return view
    declared = got.content_type.partition(";")[0].strip().lower()
    undeclared = declared in ("", "application/octet-stream")
    html = _HTML_START.match(got.content) if undeclared else "html" in declared
    form = "html" if html else "text"
    return await parse(context, name, got.content, form, url=got.url, content_type=got.content_type)


def _masked(context: Context, text: str) -> str:
    return masked(text.encode(), Vault(context.core.home).read()).decode()


def pages_of(text: str) -> list[str]:
    """Cut between paragraphs, or else lines.

    A page that begins inside code or a table repeats how that began.
    """
    pages, start, carried = [], 0, ""
    while len(text) - start > _PAGE_CHARACTERS:
        limit = start + _PAGE_CHARACTERS
        paragraph = text.rfind("\n\n", limit - 1000, limit) + 1
        end = paragraph or text.rfind("\n", start, limit) + 1 or limit
        page, carried, start = carried + text[start:end], "", end
        if fence := _open_fence(page):
            page, carried = page + fence[1], f"{fence[0]}\n"
        elif text.startswith("|", end) and (head := _TABLE_HEAD.search(page.rpartition("\n\n")[2])):
            carried = head[0]
        pages.append(page.rstrip("\n"))
    return [*pages, (carried + text[start:]).rstrip("\n")]


def _open_fence(page: str) -> re.Match[str] | None:
    opened = None
    for fence in _FENCE.finditer(page):
        if opened is None:
            opened = fence
        elif len(fence[1]) >= len(opened[1]) and not fence[2]:
            opened = None
    return opened


TOOLS = (web_fetch,)
