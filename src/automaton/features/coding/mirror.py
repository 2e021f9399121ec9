"""Finds the owner's package mirror in uv's and pip's variables and files, and whom to trust.

uv reads nothing of pip's, and in the sandbox nothing of the owner's at all. So each source is put
into pip's words, and for each setting the first source that has it wins.
"""

import configparser
import netrc
import os
import re
import ssl
import sys
import tomllib
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from automaton.core.errors import AutomatonError
from automaton.core.home import expanded, read_owners_file
from automaton.core.text import mask_secrets

Source = dict[str, list[str]]

_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")
_MOST_FILE_BYTES = 2**20
_URL = re.compile(r"(https?://)(?:[^/\s]*@)?([^/\s`)]+)[^\s`)]*")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_LEAST_MASKED_CHARACTERS = 4


@dataclass(frozen=True)
class Mirror:
    settings: Source = field(repr=False)
    """By pip's names. The URLs have their logins."""

    @property
    def no_index(self) -> bool:
        return "".join(self._all("no-index")).lower() in ("1", "true", "yes", "on")

    @property
    def identity(self) -> list[object]:
        """Say where packages come from. A new password is no new mirror."""
        return [self.no_index, *(re.sub(r"//[^/]*@", "//", place) for place in self._places)]

    @property
    def variables(self) -> dict[str, str]:
        values = {
            "UV_DEFAULT_INDEX": "".join(self._all("index-url")[:1]),
            "UV_INDEX": " ".join(self._all("extra-index-url")),
            "UV_FIND_LINKS": ",".join(self._all("find-links")),
            "UV_INSECURE_HOST": " ".join(self._all("trusted-host")),
            "UV_INDEX_STRATEGY": "".join(self._all("index-strategy")),
        }
        return {name: value for name, value in values.items() if value}

    @property
    def folders(self) -> list[str]:
        """List the folders on this machine that hold its packages."""
        paths = filter(None, map(_local_path, self._places))
        # An index in `simple/` keeps its files beside that.
        return [str(p.parent if p.name == "simple" or p.is_file() else p) for p in paths]

    @property
    def hosts(self) -> set[str]:
        places = self._all("find-links") if self.no_index else self._places
        return {host for place in places if (host := urlsplit(place).hostname)}

    def authorities(self) -> bytes:
        return _authorities(self._all("cert"))

    def masked(self, text: str) -> str:
        """Hide the logins, and all of a URL but its host, since a path may hold a token."""
        parts = (
            part for url in map(urlsplit, self._places) for part in (url.username, url.password)
        )
        logins = {form for part in parts if part for form in (part, unquote(part))}
        labels = {each: "[secret]" for each in logins if len(each) >= _LEAST_MASKED_CHARACTERS}
        return mask_secrets(_URL.sub(r"\1\2", text), labels)

    @property
    def _places(self) -> list[str]:
        return [place for key in _PIP_KEYS[:3] for place in self._all(key)]

    def _all(self, key: str) -> list[str]:
        return self.settings.get(key, [])


def owners_mirror() -> Mirror:
    user = expanded(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    system = [
        *map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")),
        Path("/etc"),
    ]
    uv_files = [folder / "uv/uv.toml" for folder in (user, *system)]
    if named := os.environ.get("UV_CONFIG_FILE"):
        uv_files = [expanded(named)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true"):
        uv_files = []
    named = os.environ.get("PIP_CONFIG_FILE", "")
    pip_files = [
        *([expanded(named)] if named else []),
        Path(sys.prefix, "pip.conf"),
        expanded("~/Library/Application Support/pip/pip.conf"),
        user / "pip/pip.conf",
        expanded("~/.pip/pip.conf"),
        Path("/etc/pip.conf"),
        *(folder / "pip/pip.conf" for folder in system),
    ]
    sources = [
        _uv_variables(),
        _pip({key: os.environ.get(f"PIP_{_as_variable(key)}", "") for key in _PIP_KEYS}),
        *(_read(file, _uv_file) for file in uv_files),
        *(_read(file, _pip_file) for file in pip_files if named != os.devnull),
    ]
    settings = dict(ChainMap(*({k: v for k, v in each.items() if v} for each in sources)))
    try:
        for key in _PIP_KEYS[:3]:
            places = map(_usable, settings.get(key, []))
            # As for pip, a missing folder is no error, unless it is the main index.
            settings[key] = [each for each in places if key == "index-url" or _exists(each)]
    except ValueError:
        raise AutomatonError("The owner's package mirror has a URL that is not valid.") from None
    return Mirror(settings)


def npm_authorities() -> bytes:
    """Give the certificates that the owner's own npm trusts, and nothing else of its settings."""
    variables = {name.upper(): value for name, value in os.environ.items()}
    npmrc = _read(expanded(variables.get("NPM_CONFIG_USERCONFIG") or "~/.npmrc"), _npm_file)
    named = [variables.get(name, "") for name in ("NODE_EXTRA_CA_CERTS", "NPM_CONFIG_CAFILE")]
    return _authorities([*named, *npmrc.get("cafile", [])])


def _npm_file(text: str) -> Source:
    paths = re.findall(r"^[ \t]*cafile[ \t]*=(.*)", text, re.MULTILINE)
    return {"cafile": [os.path.expandvars(path.strip().strip("\"'")) for path in paths[-1:]]}


def _authorities(files: list[str]) -> bytes:
    """Join the system's certificates with those that the owner has named, without any key."""
    system = ssl.get_default_verify_paths()
    named = [system.cafile, os.environ.get("REQUESTS_CA_BUNDLE"), *files]
    named += [system.capath] if "SSL_CERT_DIR" in os.environ else []
    found = []
    for path in map(expanded, filter(None, named)):
        try:
            for file in filter(Path.is_file, path.iterdir()) if path.is_dir() else [path]:
                found += _CERTIFICATE.findall(file.read_bytes())
        except OSError as error:
            raise AutomatonError(
                f"The owner's certificates in {path} cannot be read: {error.strerror}."
            ) from None
    return b"\n".join(dict.fromkeys(found))


def _read(file: Path, parse: Callable[[str], Source]) -> Source:
    try:
        return parse(read_owners_file(file, _MOST_FILE_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError, configparser.Error):
        # Without the parser's words, which quote the line and so perhaps a password.
        raise AutomatonError(f"The owner's {file} cannot be read, and needs mending.") from None


def _pip_file(text: str) -> Source:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    sections = filter(parser.has_section, ("global", "install"))
    return _pip({k.replace("_", "-"): v for name in sections for k, v in parser.items(name)})


def _pip(values: Mapping[str, str]) -> Source:
    source = {key: values.get(key, "").split() for key in _PIP_KEYS}
    source["cert"] = [values["cert"]] if values.get("cert") else []
    # pip takes the best version of all its indexes. uv would stop at the first that has the name.
    source["index-strategy"] = ["unsafe-best-match"] if source["extra-index-url"] else []
    return source


def _uv_variables() -> Source:
    def words(*names: str) -> list[str]:
        return [word for name in names for word in os.environ.get(name, "").split()]

    def indexes(*names: str) -> list[str]:
        named = (re.fullmatch(r"(?:([\w.-]+)=)?(.+)", word) for word in words(*names))
        return [_with_named_login(each[2], each[1]) for each in named if each]

    return _uv(
        indexes("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
        indexes("UV_INDEX", "UV_EXTRA_INDEX_URL"),
        {
            "find-links": list(filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))),
            "allow-insecure-host": words("UV_INSECURE_HOST"),
            "index-strategy": os.environ.get("UV_INDEX_STRATEGY"),
        },
    )


def _uv_file(text: str) -> Source:
    table = tomllib.loads(text)
    table |= table.get("pip", {})
    main = [table["index-url"]] if "index-url" in table else []
    extra = []
    for index in table.get("index", []):
        url = _with_named_login(index["url"], index.get("name"))
        if index.get("format") == "flat":
            table.setdefault("find-links", []).append(url)
        elif index.get("default"):
            main.insert(0, url)
        elif not index.get("explicit"):
            extra.append(url)
    return _uv(main, [*extra, *table.get("extra-index-url", [])], table)


def _uv(main: list[str], extra: list[str], table: Mapping[str, Any]) -> Source:
    strategy = table.get("index-strategy") or ("first-index" if extra else None)
    return {
        "index-url": main[:1],
        "extra-index-url": extra,
        "find-links": table.get("find-links", []),
        "no-index": [str(table["no-index"])] if "no-index" in table else [],
        "trusted-host": table.get("allow-insecure-host", []),
        "index-strategy": [strategy] if strategy else [],
    }


def _with_named_login(url: str, name: str | None) -> str:
    prefix = f"UV_INDEX_{_as_variable(name or '')}"
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    return _with_login(url, user, password)


def _with_login(url: str, user: str, password: str) -> str:
    if not (user or password) or re.search(r"//[^/]*@", url):
        return url
    return url.replace("//", f"//{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _usable(place: str) -> str:
    """Make a folder a URL, and give a URL its login from the owner's .netrc."""
    if path := _local_path(place):
        return path.as_uri()
    url = urlsplit(place)
    # uv would quote a URL that it cannot parse, in pieces that no mask knows.
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError
    with suppress(OSError, netrc.NetrcParseError):
        logins = netrc.netrc(expanded(os.environ.get("NETRC") or "~/.netrc"))
        user, _, password = logins.hosts.get(url.hostname, ("", "", ""))
        return _with_login(place, user, password or "")
    return place


def _local_path(place: str) -> Path | None:
    if place.startswith("file:"):
        return Path(unquote(urlsplit(place).path))
    return None if ":" in place or "@" in place else expanded(place).absolute()


def _exists(place: str) -> bool:
    path = _local_path(place)
    return path is None or path.exists()


def _as_variable(name: str) -> str:
    return re.sub(r"\W", "_", name).upper()
