"""Loading spaCy pipelines, and describing them so that a saved model finds its own again."""

from __future__ import annotations

import hashlib
import re
import warnings
from dataclasses import dataclass, replace
from importlib import metadata
from typing import TYPE_CHECKING, Any

from kerasgx.text.languages import BY_CHARACTERS

if TYPE_CHECKING:
    from spacy.language import Language

_PACKAGES = {"ja": ["ja_ginza"], "en": ["en_core_web_md", "en_core_web_lg", "en_core_web_sm"]}
_CODE = re.compile("[a-z]{2}")
# The codes of countries, which would otherwise pass for unknown languages.
_MISTAKEN = ("jp", "cn", "kr", "us", "gb")
_SYNTAX = ("tok2vec", "parser")
_SPLITTER = "compound_splitter"
_HAND_OVER = "Call `model.use_parser(nlp)` with the spaCy pipeline that the model was trained with."


@dataclass(frozen=True)
class PipelineSpec:
    """All that decides which tokens and heads a pipeline gives."""

    language: str
    package: str | None
    """The installed package that it came from; None for a blank or a user's own pipeline."""
    components: tuple[str, ...]
    split_mode: str | None
    tokenizer_checksum: str | None
    """A checksum that shows whether a user changed the tokenizer; None if we loaded it."""
    versions: tuple[str, ...]

    @property
    def unspaced(self) -> bool:
        """Whether single characters say much, as where no spaces part the words."""
        return self.language in BY_CHARACTERS

    @property
    def is_plain(self) -> bool:
        """Whether `plain_words` splits the texts, because the language has no pipeline here."""
        is_other = _CODE.fullmatch(self.language) and self.language not in _PACKAGES
        return bool(is_other) and self.tokenizer_checksum is None

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> PipelineSpec:
        spec = cls(**config)
        return replace(spec, components=tuple(spec.components), versions=tuple(spec.versions))


def choose(
    language: str, split_mode: str | None, syntax: bool, vectors: bool = True
) -> PipelineSpec:
    """The leanest installed pipeline for a language. With no `vectors` it is a bare tokenizer."""
    import spacy

    if not _CODE.fullmatch(language) or language in _MISTAKEN:
        raise ValueError(
            "`language` must be a code such as 'ja', 'en', 'zh' or 'de', or a spaCy `Language`. "
            f"Received: language={language!r}"
        )
    if syntax and language not in _PACKAGES:
        raise ValueError(
            f"Dependency graphs are for Japanese and English, but the language is {language!r}. "
            "Use `TextClassifier` (kerasgx train text), or pass a spaCy pipeline as `language`."
        )
    if split_mode not in ((None, "A", "B", "C") if language == "ja" else (None,)):
        raise ValueError(
            "`split_mode` must be 'A', 'B' or 'C', and is for Japanese only. "
            f"Received: split_mode={split_mode!r}"
        )
    installed = spacy.util.get_installed_models() if vectors else []
    package = next((name for name in _PACKAGES.get(language, ()) if name in installed), None)
    if package is None and syntax:
        raise ValueError(
            f"Dependency graphs need a spaCy model for {language!r}. "
            f"Run: python -m spacy download {_PACKAGES[language][0]}"
        )
    components: tuple[str, ...] = _SYNTAX if syntax else ()
    if split_mode in ("A", "B"):
        components += (_SPLITTER,)
    split_mode = split_mode or ("C" if language == "ja" else None)
    return PipelineSpec(
        language, package, components, split_mode, None, _versions(language, package)
    )


def describe(nlp: Language) -> PipelineSpec:
    """The spec of a pipeline that a user made."""
    import spacy

    language = str(nlp.lang)
    name = f"{language}_{nlp.meta['name']}"
    installed = name in spacy.util.get_installed_models()
    from_package = installed and nlp.path and nlp.path.parent == spacy.util.get_package_path(name)
    package = name if from_package else None
    split_mode = getattr(nlp.tokenizer, "split_mode", None)
    if _SPLITTER in nlp.pipe_names:
        split_mode = nlp.get_pipe(_SPLITTER).split_mode or split_mode  # type: ignore[attr-defined]
    tokenizer: Any = nlp.tokenizer
    state = tokenizer.to_bytes(exclude=["vocab"]) if hasattr(tokenizer, "to_bytes") else b"custom"
    checksum = hashlib.sha256(state).hexdigest()[:16]
    return PipelineSpec(
        language, package, tuple(nlp.pipe_names), split_mode, checksum, _versions(language, package)
    )


def build(spec: PipelineSpec) -> Language:
    """Loads the pipeline that `spec` describes, and names any version that differs."""
    import spacy
    from thinc.api import NumpyOps

    # Only registered spaCy models: a name from a model file must not import anything else.
    if spec.package is not None and spec.package not in spacy.util.get_installed_models():
        raise ValueError(
            f"This model parses with the spaCy model {spec.package!r}, which is not installed. "
            "Install it (python -m spacy download NAME)."
        )
    if spec.package is not None:
        every = spacy.util.get_model_meta(spacy.util.get_package_path(spec.package))["components"]
        nlp = spacy.load(spec.package, exclude=[c for c in every if c not in spec.components])
    elif spec.is_plain:
        nlp = spacy.blank("xx")
    elif spec.language.isalpha():
        tokenizer = {"split_mode": spec.split_mode} if spec.split_mode else {}
        nlp = spacy.blank(spec.language, config={"nlp": {"tokenizer": tokenizer}})
    else:
        raise ValueError(f"This model's language {spec.language!r} is unknown. {_HAND_OVER}")
    if _SPLITTER in nlp.pipe_names:
        nlp.get_pipe(_SPLITTER).split_mode = spec.split_mode  # type: ignore[attr-defined]

    found = describe(nlp)
    if spec.tokenizer_checksum and replace(found, versions=spec.versions) != spec:
        raise ValueError(f"This model parses with a customised spaCy pipeline. {_HAND_OVER}")
    if found.versions != spec.versions:
        warnings.warn(
            f"This model was trained with {', '.join(spec.versions)}, but now parses with "
            f"{', '.join(found.versions)}. Tokens and predictions may differ.",
            stacklevel=2,
        )

    # Most of parsing is matrix products, and NumPy's BLAS does them faster than thinc's BLIS.
    encoder = nlp.get_pipe("tok2vec") if "tok2vec" in nlp.pipe_names else None
    numpy_blas = NumpyOps(use_blis=False)
    for layer in encoder.model.walk() if encoder else ():  # type: ignore[attr-defined]
        if isinstance(layer.ops, NumpyOps):
            layer.ops = numpy_blas
    return nlp


def _versions(language: str, package: str | None) -> tuple[str, ...]:
    names = [package or "spacy"]
    if language == "ja":
        names.append("sudachidict_core")
    return tuple(f"{name} {metadata.version(name)}" for name in names)
