"""Runs one of the `parsers` on one file.

This is a separate program, which runs in the sandbox and imports nothing of the runtime. Its
arguments are the folders of its libraries, and each format loads only its own. It reads an
`Assignment` as a line of JSON, and then the file. It writes a line of JSON, the picture, and the
text.
"""

import gc
import json
import re
import sys
from importlib import import_module

_MODULES = {
    "text": "pages",
    "html": "pages",
    "picture": "pictures",
    "pdf": "pdf",
    "office": "office",
}


def main() -> None:
    sys.path += sys.argv[1:]
    gc.set_threshold(1_000_000)  # Or a long DOCX spends much of its time in the collector.
    # The parsers load it wherever it is installed, which is slow and of no use here.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    parsers = import_module("parsers")
    task = parsers.Assignment(**json.loads(sys.stdin.buffer.readline()))
    picture, refused = b"", True
    try:
        read = getattr(import_module(f"parsers.{_MODULES[task.form]}"), f"read_{task.form}")
        (text, picture), refused = read(sys.stdin.buffer.read(), task), False
    except parsers.UnreadableError as error:
        text = str(error)
    except MemoryError:
        text = "needs more memory than the owner's sandbox.memory_mb allows."
    except ImportError as error:
        text = f"was not read: {error}. The owner can reinstall automaton."
    except Exception as error:  # Each parser has many ways to say this.
        why = re.sub(r" <_io\..*", "", str(error))[:150] or type(error).__name__
        text = f"is damaged, or not what it seems ({why}). Ask for another copy."
    head = json.dumps({"refused": refused, "picture_bytes": len(picture)})
    # More than is kept, so that the runtime sees the excess, and a secret that spans the cut.
    kept = text.encode(errors="replace")[: parsers.MOST_TEXT_BYTES + 2**20]
    sys.stdout.buffer.write(f"{head}\n".encode() + picture + kept)


if __name__ == "__main__":
    main()
