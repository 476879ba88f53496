from dataclasses import replace

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.text import get_parser, pipelines
from kerasgx.text.parser import MAX_CHARACTERS, as_texts
from kerasgx.text.pieces import split_into_pieces


def assert_valid(parsed):
    """Spans are in order and cover all but white space, and heads form a forest."""
    assert "".join("".join(parsed.tokens).split()) == "".join(parsed.text.split())
    assert (np.diff(parsed.spans.ravel()) >= 0).all()
    ancestors = parsed.heads
    for _ in range(len(parsed).bit_length()):
        ancestors = ancestors[ancestors]
    assert (parsed.heads[ancestors] == ancestors).all()


def test_heads_and_labels_are_those_of_the_whole_ginza_pipeline(reviews):
    nlp, texts = spacy.load("ja_ginza"), reviews.texts[:60]
    for text, parsed in zip(texts, get_parser("ja").parse(texts), strict=True):
        found = list(zip(parsed.tokens, parsed.heads, parsed.dependencies, strict=True))
        assert found == [(token.text, token.head.i, token.dep_) for token in nlp(text)]


@given(st.text("猫が見た。、 \n\u3000ＡｱaB1😀…㍿", max_size=30))
def test_spans_index_the_text_as_given(text):
    assert_valid(get_parser("ja").parse(text)[0])


@pytest.mark.parametrize("text", ["あ" * 20000, "㍿" * 6000, "ＡＢＣ１２３ ｱｲｳ 😀"], ids=len)
def test_awkward_texts_are_parsed_whole(text):
    assert_valid(get_parser("ja").parse(text)[0])


@pytest.mark.parametrize("text", ["", " \n"])
def test_a_blank_text_has_no_tokens(text):
    assert get_parser("ja").parse(text)[0].spans.shape == (0, 2)


def test_two_sentences_have_two_roots():
    parsed = get_parser("ja").parse(" 部屋は広かった。朝食も美味しかった。")[0]
    roots = np.flatnonzero(parsed.heads == np.arange(len(parsed)))
    assert [parsed.tokens[root] for root in roots] == ["広かっ", "美味しかっ"]


def test_long_texts_are_cut_between_sentences():
    text = "今日は晴れです。" * 5000
    pieces = split_into_pieces(text)
    assert len(pieces) > 1
    assert "".join(piece for _, piece in pieces) == text
    assert all(piece.endswith("。") and text.startswith(piece, at) for at, piece in pieces)


def test_no_text_is_parsed_twice():
    nlp, seen = spacy.blank("en"), []
    tokenize = nlp.tokenizer
    nlp.tokenizer = lambda text: seen.append(text) or tokenize(text)
    parser = get_parser(nlp)
    parser.parse(["a b", "c", "a b"])
    assert [parsed.tokens for parsed in parser.parse(["d", "c"])] == [["d"], ["c"]]
    assert seen == ["a b", "c", "d"]
    assert get_parser("ja") is get_parser("ja")


@pytest.mark.parametrize("syntax", [False, True])
def test_split_modes(syntax):
    short = get_parser("ja", split_mode="A", syntax=syntax)
    assert short.parse("選挙管理委員会")[0].tokens == ["選挙", "管理", "委員", "会"]
    assert get_parser("ja").parse("選挙管理委員会")[0].tokens == ["選挙管理委員会"]


def test_english(english):
    parsed = get_parser("en").parse("The cat saw the dog.")[0]
    assert parsed.heads.tolist() == [1, 2, 2, 4, 2, 2]
    assert parsed.words[0] == parsed.words[3] == "the"


def test_english_without_a_model_can_tokenise_but_not_parse(monkeypatch):
    monkeypatch.setattr(spacy.util, "get_installed_models", list)
    assert get_parser("en", syntax=False).parse("Don't go")[0].tokens == ["Do", "n't", "go"]
    with pytest.raises(ValueError, match="spacy download en_core_web_md"):
        get_parser("en")


@pytest.mark.parametrize(
    ("texts", "error", "message"),
    [
        (["猫", None], TypeError, "None at position 1"),
        (["あ" * (MAX_CHARACTERS + 1)], ValueError, "at most 100,000 characters"),
        (np.array([["猫"]]), ValueError, "one column"),
    ],
)
def test_bad_texts_are_named(texts, error, message):
    with pytest.raises(error, match=message):
        get_parser("ja").parse(texts)


def test_another_parser_version_is_named():
    spec = replace(pipelines.choose("ja", None, False), versions=("ja_ginza 4.0.0",))
    with pytest.warns(UserWarning, match=r"trained with ja_ginza 4\.0\.0, but .* ja_ginza 5"):
        pipelines.build(spec)


@pytest.mark.parametrize("fields", [{"package": "this"}, {"package": None, "language": "a.b"}])
def test_a_saved_spec_cannot_import_other_modules(fields):
    with pytest.raises(ValueError, match=r"not installed|unknown"):
        pipelines.build(replace(pipelines.choose("ja", None, False), **fields))


def test_a_long_text_keeps_its_place_among_short_ones():
    texts = ["one two", "word " * 2000 + "end", "three"]
    parsed = get_parser(spacy.blank("en")).parse(texts)
    assert [text.words[-1] for text in parsed] == ["two", "end", "three"]


def test_a_dict_is_not_taken_for_its_keys():
    with pytest.raises(TypeError, match="a dict"):
        as_texts({"text": "awful"})
