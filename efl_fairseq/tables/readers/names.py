"""Column names that say what a column holds."""

import re
import unicodedata
from collections.abc import Collection


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


TITLE = word_set("subject title headline summary betreff titel objet titre asunto titulo")
TEXT = word_set(
    "text texts sentence sentences body content message review comment comments tweet utterance "
    "description document feedback question query passage input prompt abstract phrase post "
    "complaint narrative texte texto testo tekst nachricht kommentar beschreibung commentaire "
    "mensaje comentario текст 文本 内容 テキスト"
)
# From the surest to the weakest: a file with both `label` and `score` is labelled by `label`.
LABEL_RANKS = (
    word_set("label labels goldlabel truelabel"),
    word_set(
        "class classes category categories target intent sentiment topic topics tag tags emotion "
        "emotions polarity classification y kategorie klasse categorie classe categoria clase "
        "etiqueta etiquette метка категория 标签 类别 ラベル"
    ),
    word_set("score rating stars similarity answer quality isduplicate type"),
)
LABEL = frozenset().union(*LABEL_RANKS)
BOOKKEEPING = word_set("id idx index uid uuid guid key no nr date time timestamp unnamed url file")
# The objects in which Label Studio, Argilla and Hugging Face's viewer keep a row's texts.
WRAPPERS = ("data", "fields", "inputs", "row")
_GUESS = word_set("predicted prediction predictions pred suggested suggestion guess guessed")
PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("question1", "question2"),
    ("1string", "2string"),
    ("sentence", "question"),
    ("passage", "question"),
)
PAIRED = frozenset(name for pair in PAIRS for name in pair)
KNOWN = TITLE | TEXT | LABEL | BOOKKEEPING | PAIRED


def words_of(name: str) -> list[str]:
    """`reviewText`, `Review text` and `review_text` have the same words."""
    spaced = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    bare = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", spaced))
    return re.findall(r"[^\W_]+", bare.casefold())


def name_key(name: str) -> str:
    """A name without its letter case, accents, spaces and punctuation."""
    return "".join(words_of(name))


def ends_with(name: str, vocabulary: Collection[str]) -> bool:
    """Whether a short name, such as `Ticket category`, ends with one of the words."""
    words = words_of(name)
    return 0 < len(words) <= 3 and words[-1] in vocabulary


def is_guess(name: str) -> bool:
    """Whether it is a name such as `predicted_label`, for what a model has said."""
    words = words_of(name)
    return not _GUESS.isdisjoint(words) or (len(words) > 1 and words[0] in ("model", "auto"))


def is_known(cell: str, wanted: Collection[str]) -> bool:
    """Whether a cell is a usual column name, or one of the `wanted` name keys."""
    key = name_key(cell) if len(cell) < 200 else ""
    return key in KNOWN or key in wanted
