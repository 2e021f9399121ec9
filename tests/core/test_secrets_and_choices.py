"""Secrets stay out of text, and settings take the values that they always took."""

import pytest

from automaton.core.errors import AutomatonError, InputError
from automaton.core.home import Home
from automaton.core.settings_file import get_setting, parse_settings
from automaton.core.text import mask_secrets
from automaton.runtime.redaction import known_secrets
from automaton.sandbox.vault import Secret, Vault, masked

LEAST = 'name = "Ada"\ngenesis = "Work."\n'


def setting(key, value):
    return get_setting(parse_settings(f"{LEAST}{key} = {value}"), key)


def test_the_longest_secret_is_masked_first_even_when_it_is_cut_off():
    labels = {"abcdef": "[short]", "abcdef-123456": "[long]"}
    text = "abcdef-123456 abcdef abcdef-12…"
    assert mask_secrets(text, labels, excerpts=True) == "[long] [short] [long]…"


def test_masking_leaves_bytes_that_are_not_text():
    secret = Secret("TOKEN", "pässword", [], None)
    assert masked(b"\xff\xc3" + "pässword".encode(), [secret]) == b"\xff\xc3[secret TOKEN]"


@pytest.mark.parametrize("name", ["A_API_KEY_ID", "A_ACCESS_KEY", "A_SECRET", "A_PASSWORD"])
def test_a_secret_in_the_environment_is_known_by_its_name(name, tmp_path, monkeypatch):
    monkeypatch.setenv(name, "throwaway")
    assert "throwaway" in known_secrets(Home(tmp_path), parse_settings(LEAST))


@pytest.mark.parametrize("content", ['{"KEY": "throwaway', "5", '["throwaway"]'])
def test_a_damaged_file_of_secrets_is_named_and_never_quoted(content, tmp_path):
    home = Home(tmp_path)
    home.private.mkdir()
    files = {"secrets.json": home.stored_secrets, "named-secrets.json": Vault(home).read}
    for name, read in files.items():
        assert not read()
        (home.private / name).write_text(content)
        with pytest.raises(AutomatonError, match=f"{name} is damaged. Delete it and") as refusal:
            read()
        assert "throwaway" not in str(refusal.value)


@pytest.mark.parametrize("value", ['"nope"', '""', "1", '["x402"]'])
def test_a_choice_takes_any_case_and_lists_its_options(value):
    assert setting("models.payment", '" Conway "') == "conway"
    with pytest.raises(InputError, match="should be 'allowance', 'x402' or 'conway'"):
        setting("models.payment", value)


@pytest.mark.parametrize("name", ["box-1_a", "Zoë", "Zoe\u0308", "é" * 64])
def test_an_identifier_is_in_any_script(name):
    assert setting("conway.sandbox_id", f'" {name} "') == name


@pytest.mark.parametrize("name", ["", "a/b", "a" * 65, "x²"])
def test_an_identifier_is_one_short_word(name):
    with pytest.raises(InputError, match=r"^conway.sandbox_id: String should match pattern '.*'.$"):
        setting("conway.sandbox_id", f'"{name}"')


def test_storing_a_key_says_when_the_shell_overrides_it(ada, monkeypatch):
    assert "unset" not in ada.do("key", "OPENAI_API_KEY", stdin="sk-new")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-new")
    assert "unset" not in ada.do("key", "OPENAI_API_KEY", stdin="sk-new")
    told = ada.do("key", "OPENAI_API_KEY", stdin="sk-newer")
    assert "`unset OPENAI_API_KEY`" in told and "sk-new" not in told
