from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st

import kerasgx as gx
from kerasgx.pretrained.published import Published
from kerasgx.text.languages import guess_language, plain_words
from kerasgx.text.parser import get_tokenizer


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("ja", ["部屋は狭い", "fine"]),
        ("ja", ["ﾎﾃﾙ"]),
        ("ja", ["売上高増加", "営業利益減少", "東京都渋谷区", "新製品発売予定"]),
        ("zh", ["这家酒店很干净", "服务态度差"]),
        ("zh", ["這家飯店的房間很乾淨", "服務態度不好"]),
        ("ko", ["방이 깨끗해요", "서비스가 나빠요"]),
        ("th", ["ห้องสะอาดมาก"]),
        ("xx", ["Номер был чистый"]),
        ("xx", ["Das Zimmer war sehr sauber", "Der Service ist nicht gut"]),
        ("xx", ["La chambre est propre", "Le service est lent"]),
        ("xx", ["the room was clean and it is quiet"] * 6 + ["el hotel es muy bueno y limpio"] * 3),
        ("en", ["The café in Los Angeles is good", "I did not like it"]),
        ("en", ["usb cable 2m", "red shoes", "great 👍"]),
        ("en", ["the room was clean"] * 99 + ["猫"]),
        ("en", ["", "123"]),
    ],
)
def test_the_language_is_found(language, texts):
    assert guess_language(texts) == language


def test_other_languages_get_real_tokens_or_a_message():
    texts = ["我的iPhone很好。", "방이 깨끗해요!", "हिन्दी l'hôtel"]
    assert [parsed.tokens for parsed in get_tokenizer("zh").parse(texts)] == [
        ["我", "的", "iPhone", "很", "好", "。"],
        ["방이", "깨끗해요", "!"],
        ["हिन्दी", "l'hôtel"],
    ]
    with pytest.raises(ValueError, match=r"language is 'zh'.*TextClassifier"):
        gx.models.TextGraphClassifier.from_data(["这很好", "这很差"], [1, 0])
    with pytest.raises(ValueError, match="must be a code"):
        get_tokenizer("jp")
    with pytest.raises(ValueError, match="lone surrogate"):
        get_tokenizer("xx").parse(["a\ud83d"])


def test_a_model_of_english_says_what_it_cannot_read():
    model = gx.models.TextAttentionClassifier.from_data(["good", "bad"], [1, 0], spacy.blank("en"))
    with pytest.warns(UserWarning, match="reads English.*最高"):
        model.schema.read(["fine", "最高でした"])


@settings(max_examples=60)
@given(
    st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from(" 猫aでした\n"), max_size=30)
)
def test_words_cover_a_text_and_every_piece_has_its_words(encoder, text):
    spans = [text[start:end] for start, end, _ in plain_words(text)]
    assert "".join(spans) == "".join(text.split())
    [parsed] = get_tokenizer("xx").parse([text])
    [arrays] = Published(encoder).subwords.split([parsed])
    first, last = arrays["piece_words"].T
    assert ((first >= 0) & (first <= last) & (last < len(parsed))).all()
    assert (np.diff(first) >= 0).all()


def test_a_piece_that_spans_several_words_belongs_to_each(encoder):
    [parsed] = get_tokenizer("ja").parse(["猫、abでした"])
    pieces = Published(encoder).subwords
    pieces.tokenizer.normalizer.strip_accents = False
    [arrays] = pieces.split([parsed])
    assert parsed.tokens == ["猫", "、", "ab", "でし", "た"]
    assert arrays["piece_words"].tolist() == [[0, 0], [1, 1], [2, 2], [2, 2], [3, 4]]


def test_threads_share_one_pipeline_and_a_text_may_grow_in_lower_case():
    nlp, text = spacy.blank("ja"), "部屋は狭いが、朝食は最高だった。" * 200
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda i: gx.text.to_graphs([f"{text}{i}"], nlp, None)[0], range(16))
        assert len(set(map(len, found))) == 1
    [parsed] = get_tokenizer("ja").parse(["İ" * 24_000])
    assert "".join(parsed.tokens) == "İ" * 24_000
