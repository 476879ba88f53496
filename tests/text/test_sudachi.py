from hypothesis import example, given, settings
from hypothesis import strategies as st

import kerasgx as gx

PARTS = [
    "選挙管理委員会",
    "猫が",
    "New York",
    "ＡＢＣ１２３",
    "…",
    "㍿",
    "😀",
    " ",
    " ",
    "　",
    "\n",
    "\r\n",
    "\t",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
@example("猫 \n 犬  鳥")
def test_the_quick_tokenizer_gives_spacy_s_tokens(text):
    parser = gx.text.get_parser("ja", syntax=False)
    [parsed], offset = parser.parse([text]), len(text) - len(text.lstrip())
    expected = [(offset + t.idx, t.text, t.norm_) for t in parser.nlp.make_doc(text.strip())]
    assert list(zip(parsed.spans[:, 0], parsed.tokens, parsed.words, strict=True)) == expected


def test_many_texts_at_once_give_what_each_gives_alone():
    parser = gx.text.get_parser("ja", syntax=False)
    texts = [f"猫が{i}匹いる。" * (i % 7) ** 4 for i in range(30)] + [
        "あ。" * 30_000,
        "猫",
        "a," * 20_000,
    ]
    together = parser.parse(texts)
    parser.forget()
    for text, parsed in zip(texts, together, strict=True):
        assert "".join(parsed.tokens) == text
        assert parsed.words == parser.parse([text])[0].words
