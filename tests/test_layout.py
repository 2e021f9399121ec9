"""The kernel stands without the features, and the source keeps its shape."""

import ast
import subprocess
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module, metadata
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import automaton
from automaton import manifest
from automaton.commands.declare import contents, declared
from automaton.core.features import Hook, installed
from tests.support.owner import SharedClock
from tests.support.practice import RunningNetwork
from tests.support.provider import call, say

FRIEND = "0x90F8bf6A479f320ead074411a4B0e7944Ea8c9C1"
SOURCE = Path(automaton.__file__).parent
# Runs the command line with only some features, and fails if it loads any other.
WITH_ONLY = """
import sys
from automaton import manifest
from automaton.cli.main import main

kept = sys.argv.pop(1).split()
left_out = tuple(set(manifest.FEATURES) - set(kept))
manifest.FEATURES = kept
try:
    main()
finally:
    assert not [name for name in sys.modules if name.startswith(left_out)]
"""


@pytest.fixture(scope="module")
def nodes():
    return [node for file in SOURCE.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]


@pytest.mark.parametrize(
    "kept",
    [pytest.param(manifest.BUILT_IN, marks=pytest.mark.peer), []],
    ids=["no plug-in", "no feature"],
)
def test_an_agent_starts_thinks_and_pays_with(kept, owner, provider, closing, monkeypatch):
    owner.use_real_time()
    chain = closing(RunningNetwork(SharedClock(owner), instant=True))
    monkeypatch.setattr(manifest, "FEATURES", kept)
    owner.init("--network", "practice")
    owner.set(
        chain__rpc_url=chain.rpc_url,
        chain__facilitator_url=chain.facilitator_url,
        treasury__payees=FRIEND,
    )
    chain.faucet(owner.status["address"], "100")
    provider.script = [call("transfer_usdc", to_address=FRIEND, amount_usd="2"), say("Paid.")]
    words = [" ".join(kept), "run", "--until-idle", "--home", owner.home]
    ran = subprocess.run([sys.executable, "-c", WITH_ONLY, *words], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert (chain.balance(FRIEND), owner.notices("message")) == (2, ["Paid."])
    assert 0 < 5 - owner.balance < 0.1
    assert owner.attempt("conway", "status").status == 2
    assert "'allowance' or 'x402'" in owner.attempt("config", "set", "models.payment", "conway").err


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions, and those for the type checker, count too."""
    graph = grimp.build_graph("automaton", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) > 100


def test_all_that_a_feature_names_exists():
    for module in ("runtime.app", "runtime.checks", "web.page"):
        import_module(f"automaton.{module}")
    import_module("automaton.plugins.importer.moving")
    for feature in installed():
        options = (each for choice in feature.choices.values() for each in choice.values())
        for reference in (*feature.hooks.values(), *options):
            assert feature.load(reference)
    named = {name for feature in installed() for name in (*feature.hooks, *feature.choices)}
    assert named == Hook.declared
    words = {word for words in contents().values() for word in words}
    assert {each.name.split()[0] for each in declared()} == words


def test_every_feature_is_in_the_manifest():
    folders = (*SOURCE.glob("features/*/__init__.py"), *SOURCE.glob("plugins/*/__init__.py"))
    packages = [".".join(("automaton", *file.parts[-3:-1])) for file in folders]
    assert sorted(packages) == sorted(manifest.FEATURES)


def test_no_class_name_means_two_things(nodes):
    names = Counter(n.name for n in nodes if isinstance(n, ast.ClassDef) and not n.col_offset)
    assert [name for name, uses in names.items() if uses > 1] == []


def test_every_imported_library_is_declared(nodes):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *project["optional-dependencies"]["kubernetes"]]
    required = {canonicalize_name(Requirement(each).name) for each in listed}
    imported = {n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level}
    imported |= {name.name for n in nodes if isinstance(n, ast.Import) for name in n.names}
    libraries = {name.split(".")[0] for name in imported} - {*sys.stdlib_module_names, "automaton"}
    installed_as = metadata.packages_distributions()
    # One that is not installed, as on another system, is declared under its own name.
    names = {each: {*map(canonicalize_name, installed_as.get(each, [each]))} for each in libraries}
    assert len(libraries) > 20
    assert sorted(each for each in libraries if not names[each] & required) == []


def test_only_the_money_package_writes_the_ledger():
    writers = [file for file in SOURCE.rglob("*.py") if "books.enter(" in file.read_text()]
    assert {file.parent.name for file in writers} == {"money"}
