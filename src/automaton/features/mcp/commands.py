"""`mcp`. Its commands import their work when they run, so that others start as fast as ever."""

from typing import TYPE_CHECKING, Annotated

import typer

from automaton.commands.output import HomeOption, JsonOption, open_core, show, show_json, show_table
from automaton.core.text import count

if TYPE_CHECKING:
    from automaton.features.mcp.admin import ServerView

app = typer.Typer()
commands = typer.Typer(help="Give the agent the tools of MCP servers.", no_args_is_help=True)
app.add_typer(commands, name="mcp")
Name = Annotated[str, typer.Argument(help="The server's name, which its tools' names begin with.")]


@commands.command()
def add(
    name: Name,
    command: Annotated[
        str | None, typer.Option(help="A shell command that serves on stdio, in the sandbox.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A streamable HTTP endpoint.")] = None,
    secret: Annotated[
        list[str] | None,
        typer.Option(help="A stored secret: the command's variable, or the URL's bearer token."),
    ] = None,
    read_only: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="A folder that the command may read; can be repeated."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The wait for one call; else 60.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a server and, if it answers, keep it and its list of tools.

    \b
    Example:
      automaton mcp add tracker --url https://mcp.example.com/mcp
    """
    from automaton.features.mcp import admin

    fields = {
        "command": command,
        "url": url,
        "secrets": secret,
        "read_only": read_only,
        "timeout_seconds": timeout,
    }
    _show_tools(admin.add_server(open_core(home), name, fields), as_json)


@commands.command()
def refresh(name: Name, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Ask a server for its tools again.

    \b
    Example:
      automaton mcp refresh tracker
    """
    from automaton.features.mcp import admin

    _show_tools(admin.refresh_server(open_core(home), name), as_json)


@commands.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Show the servers, without starting any.

    \b
    Example:
      automaton mcp list
    """
    from automaton.features.mcp import admin

    servers = admin.list_servers(open_core(home))
    if as_json:
        return show_json(servers)
    rows = ((s.name, "unknown" if s.tools is None else len(s.tools), s.address) for s in servers)
    show_table(("Name", "Tools", "Command or URL"), rows, empty="There are no MCP servers.")


@commands.command()
def remove(name: Name, home: HomeOption = None) -> None:
    """Forget a server. If it runs, it is ended.

    \b
    Example:
      automaton mcp remove tracker
    """
    from automaton.features.mcp import admin

    admin.remove_server(open_core(home), name)
    show(f"Removed {name}.")


def _show_tools(server: "ServerView", as_json: bool) -> None:
    if as_json:
        return show_json(server)
    tools = server.tools or []
    show(f"{server.name} has {count(len(tools), 'tool')}: {', '.join(tools) or 'none'}.")
