"""Is the `automaton` command."""

import sys


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["run"] and {"--until-idle", "--help", "-h"}.isdisjoint(words):
        from automaton.models.sdk.spawning import start_early

        start_early()
    from automaton.cli import main as cli

    cli.main()


if __name__ == "__main__":
    main()
