"""What reports and pictures say, in English or Japanese.

A phrase is a template string, so it can be made early and worded late. Its English, with `{}` for
each value, is its key in `ja.toml`, where `{0}` and `{1}` may change the order.
"""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import resources
from string.templatelib import Template, convert

type Phrase = Template

LANGUAGES = ("en", "ja")
_language = ContextVar("language", default="en")


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Phrases are worded in this language inside."""
    token = _language.set(checked_language(language))
    try:
        yield
    finally:
        _language.reset(token)


def checked_language(language: str) -> str:
    """Refuses a language that reports do not have."""
    if language not in LANGUAGES:
        raise ValueError(f"A report's language must be 'en' or 'ja'. Received: {language!r}")
    return language


def current_language() -> str:
    """The language that phrases are worded in now."""
    return _language.get()


@cache
def translations(language: str) -> dict[str, str]:
    """Each English pattern's counterpart."""
    if language == "en":
        return {}
    return tomllib.loads((resources.files(__package__) / f"{language}.toml").read_text("utf-8"))


def fill(pattern: str, *values: object) -> str:
    """An English pattern in the current language, with these values in it."""
    worded = (say(value) if isinstance(value, Template) else value for value in values)
    return translations(_language.get()).get(pattern, pattern).format(*worded)


def in_english(phrase: Phrase) -> str:
    """A phrase in English, whatever the current language, for use as a key."""
    with speaking("en"):
        return say(phrase)


def say(phrase: Phrase) -> str:
    """A phrase in the current language. One of its values may be a phrase too."""
    values = [
        one.value
        if isinstance(one.value, Template)
        else format(convert(one.value, one.conversion), one.format_spec)
        for one in phrase.interpolations
    ]
    return fill("{}".join(phrase.strings), *values)
