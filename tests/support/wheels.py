"""Builds small wheels, and serves them as a package index."""

import io
import os
import zipfile

import pytest


def wheel(name, version="1.0", *, needs=(), files=None):
    """Its module and its program both print its name and version."""
    packed, facts = io.BytesIO(), f"{name}-{version}.dist-info"
    requires = "".join(f"Requires-Dist: {each}\n" for each in needs)
    contents = {
        f"{name}.py": f"def main(): print('{name} {version}')",
        f"{facts}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{facts}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{facts}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        **(files or {}),
    }
    contents[f"{facts}/RECORD"] = "".join(f"{each},,\n" for each in [*contents, f"{facts}/RECORD"])
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in contents.items():
            archive.writestr(path, content)
    return f"{name}-{version}-py3-none-any.whl", packed.getvalue()


def publish(site, file, content):
    page = f"/{file.partition('-')[0]}/"
    site.files[f"/{file}"] = content
    site.files[page] = site.files.get(page, b"") + f'<a href="/{file}">{file}</a>'.encode()


def only_mirror(site):
    """The variables that make `site` the index, and keep this machine's files from being read."""
    url = f"http://127.0.0.1:{site.port}"
    return {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}


@pytest.fixture
def index(site, monkeypatch, tmp_path):
    """The owner's only mirror, with `tiny` in it. None of this machine's settings is read."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "REQUESTS_CA")):
            monkeypatch.delenv(name)
    for name, value in {**only_mirror(site), "NETRC": str(tmp_path / "netrc")}.items():
        monkeypatch.setenv(name, value)
    site.url = os.environ["PIP_INDEX_URL"]
    publish(site, *wheel("tiny"))
    return site
