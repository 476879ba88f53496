import ast
import re
from pathlib import Path
from string import Formatter

import kerasgx
from kerasgx.baselines import link_references
from kerasgx.wording import say, speaking, translations

PACKAGE = Path(kerasgx.__file__).parent


def patterns():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.TemplateStr):
                yield "".join(x.value if isinstance(x, ast.Constant) else "{}" for x in node.values)
    for path in PACKAGE.rglob("*.html"):
        yield from re.findall(r'fill\(\s*"([^"]*)"', path.read_text("utf-8"))


def test_every_phrase_has_japanese_with_all_its_values_and_none_is_left_over():
    japanese, used = translations("ja"), set(patterns())
    assert not used - japanese.keys()
    references = Path(link_references.__file__).read_text("utf-8")
    assert all(f'"{name}"' in references for name in japanese.keys() - used)
    for english, counterpart in japanese.items():
        fields = {int(name) for _, name, _, _ in Formatter().parse(counterpart) if name}
        assert fields == set(range(english.count("{}"))), english


def test_a_user_s_braces_and_words_are_left_alone():
    name = "{0} loss"
    phrase = t"{name} is at least {1234.5:,}"
    with speaking("ja"):
        assert say(phrase) == "{0} loss が 1,234.5 以上"
    assert say(phrase) == "{0} loss is at least 1,234.5"
