"""Finding the language of texts, and the words of a language that has no parser here."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from functools import cache

ONLY_ENGLISH = "This model reads English, so its answers mean nothing for texts in another script"
OTHER = "xx"
"""Any other language that puts spaces between its words, or a mix of languages."""
BY_CHARACTERS = ("ja", "zh", "ko", "th")
"""The languages in which one or two characters say as much as a word does in others."""

_KANA = "\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_HANGUL = "\u1100-\u11ff\u3130-\u318f\uac00-\ud7af"
# Thai, Lao, Burmese and Khmer.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_LATIN = "a-zA-Z\u00c0-\u024f\u1e00-\u1eff"
_SAMPLE_TEXTS, _SAMPLE_CHARACTERS = 2_000, 500

_CHINESE_GRAMMAR = re.compile("[的了是很也吗嗎这這们們没沒]")
_ENGLISH = frozenset(
    "the of and to is it that for with this you my not are have be on at but i".split()  # noqa: SIM905
)
# Common words of German, French, Spanish, Italian, Portuguese, Dutch, Nordic languages, Polish,
# Turkish and Indonesian, which are not English words too.
_FOREIGN = frozenset(
    """der das und ist nicht ein eine sehr mit ich zu den von auf aber für le les des et est une
    pas très dans avec je du que el es una muy por para con y pero del che di è molto não
    um uma muito het een niet zijn ik och är inte det og ikke nie jest się bir ve çok yang dan
    tidak ini itu sangat saya""".split()  # noqa: SIM905
)


def _share_with(texts: Sequence[str], characters: str) -> float:
    return sum(bool(re.search(f"[{characters}]", text)) for text in texts) / max(len(texts), 1)


def is_mostly_not_latin(text: str) -> bool:
    """Whether fewer than half of its letters are Latin."""
    if text.isascii():
        return False
    letters = sum(map(str.isalpha, text))
    return 2 * len(re.findall(f"[{_LATIN}]", unicodedata.normalize("NFKC", text))) < letters


def _is_japanese(han: str) -> bool:
    """Whether characters with no kana among them are those in daily use in Japan."""
    # Shift_JIS has the 2,965 commonest kanji before the bytes 98 73.
    codes = (character.encode("shift_jis", "ignore") for character in han)
    unusual = sum(not code or code >= b"\x98\x73" for code in codes)
    return unusual + len(_CHINESE_GRAMMAR.findall(han)) < 0.04 * len(han)


def guess_language(texts: Sequence[str]) -> str:
    """Guesses the texts' language: `"ja"`, `"zh"`, `"ko"`, `"th"`, `"en"`, or else `OTHER`."""
    step = max(1, len(texts) // _SAMPLE_TEXTS)
    texts = [text[:_SAMPLE_CHARACTERS] for text in texts[::step] if text.strip()]
    for language, script in (("ja", _KANA), ("ko", _HANGUL), ("th", _UNSPACED)):
        if _share_with(texts, script) > 0.1:
            return language
    foreign = [text for text in texts if is_mostly_not_latin(text)]
    if _share_with(foreign, _HAN) * len(foreign) > 0.1 * len(texts):
        return "ja" if _is_japanese("".join(re.findall(f"[{_HAN}]", "".join(texts)))) else "zh"
    if len(foreign) > 0.02 * len(texts):
        return OTHER
    words = re.findall(f"[{_LATIN}]+", " ".join(texts).lower())
    signs = sum(word in _FOREIGN or not word.isascii() for word in words)
    # Names and quotations bring a few foreign words into any English text.
    allowed = 0.03 * len(words) + 0.1 * sum(word in _ENGLISH for word in words)
    return OTHER if signs > max(allowed, 1) else "en"


def warn_of_other_scripts(texts: Sequence[str]) -> None:
    """Warns of texts that are mostly not in Latin letters, which a model of English cannot read."""
    if found := [text for text in texts if is_mostly_not_latin(text)]:
        warnings.warn(
            f"{ONLY_ENGLISH}, such as {found[0][:30]!r}. "
            f"For several languages, train with language={OTHER!r}.",
            stacklevel=2,
        )


@cache
def _word_pattern() -> re.Pattern[str]:
    kinds = {chr(code): unicodedata.category(chr(code))[0] for code in range(0x10000)}
    signs, marks = (
        re.escape("".join(character for character, kind in kinds.items() if kind in wanted))
        for wanted in ("PS", "M")
    )
    letter = f"[^\\s{signs}{_HAN}{_KANA}{_UNSPACED}\U00010000-\U0010ffff]"
    return re.compile(f"[{_KANA}]+|{letter}+(?:['’]{letter}+)*|\\S[{marks}]*")


def plain_words(text: str) -> list[tuple[int, int, str]]:
    """Each word's start, end and lower-case form. Where no spaces part words, each character's."""
    return [
        (*found.span(), unicodedata.normalize("NFKC", found[0]).lower())
        for found in _word_pattern().finditer(text)
    ]
