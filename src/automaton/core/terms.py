"""Turns text in any script into search terms, and finds the passage that holds them."""

import re
import textwrap
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

_STOP_WORDS = """
a about after again all also am an and any anything are aren as at be because been before being
both but by can could couldn d did didn do does doesn doing don done during each ever for from had
hadn has hasn have haven having he her here hers herself him himself his how i if in into is isn it
its itself just ll m many me might mine more most much must my myself no nor not of off on once
only or other our ours out over please re really remind s same shall she should shouldn so some
something such t than that the their theirs them themselves then there these they this those
through to too until up us ve very was wasn we were weren what when where whether which while who
whom whose why will with would wouldn yet you your yours yourself
"""
_IRREGULAR = """
become became, begin began begun, break broke broken, bring brought, build built, buy bought,
catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank,
drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought, find found,
fly flew flown, foot feet, forget forgot forgotten, freeze froze frozen, get got gotten,
give gave given, go went gone goes, grow grew grown, hear heard, hide hid hidden, hold held,
keep kept, know knew known, lead led, leave left, lend lent, lose lost, make made, man men,
mean meant, meet met, mouse mice, pay paid, person people, ride rode ridden, run ran, say said,
see saw seen, seek sought, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept,
speak spoke spoken, spend spent, stand stood, steal stole stolen, swim swam, take took taken,
teach taught, tell told, think thought, throw threw thrown, tooth teeth, understand understood,
wake woke, wear wore worn, win won, woman women, write wrote written,
color colour colours, favorite favourite favourites fave, center centre, license licence
"""
_SYNONYMS = """
price cost fee charge rate expensive cheap, pay payment bill invoice owe, buy purchase order,
sell sale, earn revenue income profit, money funds budget cash balance, refund reimburse repay,
customer client buyer, seller vendor supplier provider, discount coupon rebate,
deadline due expire, renew expire, schedule timetable calendar, meeting appointment call standup,
begin start launch open, end finish complete, stop halt close shut, cancel abort terminate,
daily nightly, annual yearly, often frequency interval, limit cap maximum quota ceiling,
error failure fault bug crash broken, problem issue trouble, fix repair mend solve,
delete remove erase, change modify edit update, create make build, check verify test,
deploy release ship publish, backup snapshot archive copy, keep store save,
server host machine, hosting provider, website site homepage domain, url link address endpoint,
database db postgres mysql sqlite, folder directory path, repository repo, config settings,
password passphrase passcode credentials login, key token secret, wifi wireless network,
computer laptop pc, phone telephone mobile cell, email mail inbox, contact reach,
program software app application, document file paper, report summary digest,
photo picture image pic photograph, movie film, book novel, song music tune, art painting drawing,
job work career profession occupation, company firm business employer, boss manager supervisor,
colleague coworker teammate, office workplace, accountant bookkeeper tax, lawyer attorney legal,
doctor physician gp, dentist tooth dental, medicine medication drug pill, ill sick illness disease,
allergy allergic intolerant, hurt injury pain, exercise workout gym fitness,
food eat meal diet dish, dinner supper, drink beverage coffee tea, cook bake recipe,
home house apartment flat, live reside home, city town, country nation, place location spot,
move relocate, trip travel journey visit, holiday vacation, flight plane fly airline,
car vehicle automobile drive, bike bicycle cycling, shop store, hotel accommodation lodging,
mother mom mum, father dad, parent mother father, child kid son daughter, sibling brother sister,
spouse wife husband partner, marry wedding, friend buddy pal, grandmother grandma,
pet dog cat, dog puppy pup, cat kitten, birthday born birth, gift present, name called,
like love enjoy prefer favorite, dislike hate avoid, hobby pastime, goal aim target plan,
school college university, study learn course class, advice tip suggestion recommend,
talk speak chat discuss, help assist support, choose pick select decide, need require,
big large huge, small little tiny, fast quick, happy glad, afraid scared fear, language speak,
contest competition tournament, prize award trophy, timezone utc gmt
"""
_MONTHS = "January February March April May June July August September October November December"

STOP_WORDS = frozenset(_STOP_WORDS.split())
BASE_FORMS = {form: forms[0] for forms in map(str.split, _IRREGULAR.split(",")) for form in forms}
SYNONYMS = _SYNONYMS.split(",")
MONTHS = _MONTHS.split()

_HAN = "\u3005\u3400-\u9fff\U00020000-\U0003134f"
# Thai, Lao, Tibetan, Burmese, Khmer, kana, and Hangul, which glues particles to its words.
_UNSPACED = f"{_HAN}\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u109f\u1780-\u17d3\u3041-\u30ff\uac00-\ud7a3"
# `\w` leaves out the vowel signs of Indic scripts.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+|[{_EMOJI}])"
# Accents, Hebrew and Arabic points, and invisible joiners.
_OPTIONAL_MARKS = "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u200c\u200d]"
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_ISO_DAY = r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)"
_CAMEL_CASE = r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})"
_LONGEST_WORD = 80

_MOST_QUERY_CHARACTERS = 1000


def terms(text: str) -> list[str]:
    """List the terms of a text in the order written, with repeats."""
    text = re.sub(_ISO_DAY, lambda day: day_in_words(*map(int, day.groups())) + " ", text)
    found = _terms(text)
    joined = [word for word in re.findall(r"[A-Za-z]{5,}", text) if not word[1:].islower()]
    for word in joined:
        if len(parts := re.split(_CAMEL_CASE, word)) > 1:
            found += _terms(" ".join(parts))
    return found


def day_in_words(year: int, month: int, day: int) -> str:
    return f"{day} {MONTHS[month - 1]} {year}"


def synonyms(term: str) -> list[str]:
    return _synonyms().get(term, [])


def _terms(text: str) -> list[str]:
    text = text.replace("…", " ")  # Ends every excerpt, and should not cost it the fast path.
    if text.isascii():
        return [term for word in re.findall("[a-z0-9]+", text.lower()) if (term := _stem(word))]
    found: list[str] = []
    for unspaced, word in re.findall(_WORD, _fold(text)):
        if unspaced:
            found += _pairs(unspaced)
        elif term := _stem(word):
            found.append(term)
    return found


def _fold(text: str) -> str:
    bare = re.sub(_OPTIONAL_MARKS, "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def _pairs(run: str) -> list[str]:
    """Make a term of every two characters, and of each ideograph, since no spaces part words."""
    if len(run) == 1:
        return [run]
    return [run[at : at + 2] for at in range(len(run) - 1)] + re.findall(f"[{_HAN}]", run)


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    """Give a word's stem, which is empty for a word that says nothing."""
    if word in STOP_WORDS:
        return ""
    if ordinal := re.fullmatch(r"(\d+)(?:st|nd|rd|th)", word):
        return ordinal[1]
    language = "russian" if "\u0400" <= word[0] <= "\u04ff" else "english"
    return _stemmer(language)(BASE_FORMS.get(word, word)[:_LONGEST_WORD])


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    from Stemmer import Stemmer

    stem: Callable[[str], str] = Stemmer(language, 0).stemWord
    return stem


@cache
def _synonyms() -> dict[str, list[str]]:
    related: dict[str, list[str]] = {}
    for group in map(_terms, SYNONYMS):
        for term in group:
            related.setdefault(term, []).extend(other for other in group if other != term)
    return related


def best_passage(text: str, query: str, most: int) -> str:
    """Cut out at most `most` characters, where the most of the query's terms meet."""
    if len(text) <= most:
        return text
    wanted = set(terms(query[-_MOST_QUERY_CHARACTERS:]))
    thirds = textwrap.wrap(text, most // 3 - 2, break_on_hyphens=False) or [""]
    held = [wanted.intersection(terms(third)) for third in thirds]

    def merit(start: int) -> tuple[int, int]:
        # Among equals, the one with the match in its middle keeps both of its sides.
        window = held[start : start + 3]
        return len(set().union(*window)), len(window[len(window) // 2])

    start = max(range(max(1, len(thirds) - 2)), key=merit)
    return "…" * (start > 0) + " ".join(thirds[start : start + 3]) + "…" * (start + 3 < len(thirds))
