"""Lists the words by which a column's name, or a key, says what it holds."""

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
SUREST_LABEL = word_set("label labels goldlabel truelabel")
USUAL_LABEL = word_set(
    "class classes category categories target intent sentiment topic topics tag tags emotion cats "
    "emotions polarity classification y kategorie klasse categorie classe categoria clase "
    "etiqueta etiquette метка категория 标签 类别 ラベル"
)
WEAK_LABEL = word_set(
    "score rating stars similarity answer quality isduplicate type completion assistant"
)
CLEAR_LABEL = SUREST_LABEL | USUAL_LABEL
LABEL = CLEAR_LABEL | WEAK_LABEL
BOOKKEEPING = word_set("id idx index uid uuid guid key no nr date time timestamp unnamed url file")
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
KNOWN = TITLE | TEXT | LABEL | BOOKKEEPING | PAIRED | {"messages", "conversations"}

# The objects in which Label Studio, Argilla and Hugging Face's viewer keep a row's texts.
WRAPPERS = ("data", "fields", "inputs", "row")
# The lists in which a class has its texts, and those in which a document has its rows.
EXAMPLES = word_set("examples utterances samples patterns phrases")
RECORDS = EXAMPLES | word_set("documents records rows items data results")

# What a cell says in a column that stands for one label.
YES = word_set("1 true yes y x checked selected ✓ ✔")
NO = word_set("0 false no n unchecked") | {"not selected"}

_GUESS = word_set("predicted prediction predictions pred suggested suggestion guess guessed")
_SPLIT = re.compile(r"(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval|unsupervised)(set|data)?")


def words_of(name: str) -> list[str]:
    """Splits a name so that `reviewText`, `Review text` and `review_text` have the same words."""
    spaced = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    bare = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", spaced))
    return re.findall(r"[^\W_]+", bare.casefold())


def name_key(name: str) -> str:
    """Returns a name without its letter case, accents, spaces and punctuation."""
    return "".join(words_of(name))


def ends_with(name: str, vocabulary: Collection[str]) -> bool:
    """Says whether a short name, such as `Ticket category`, ends with one of the words."""
    words = words_of(name)
    return 0 < len(words) <= 3 and words[-1] in vocabulary


def is_guess(name: str) -> bool:
    """Says whether a name, such as `predicted_label`, is for what a model has said."""
    words = words_of(name)
    return not _GUESS.isdisjoint(words) or (len(words) > 1 and words[0] in ("model", "auto"))


def is_known(cell: str, wanted: Collection[str]) -> bool:
    """Says whether a cell is a usual column name, or one of the `wanted` name keys."""
    key = name_key(cell) if len(cell) < 200 else ""
    return key in KNOWN or key in wanted


def is_split(name: str) -> bool:
    """Says whether a name, such as `train` or `dev set`, is that of a data set's split."""
    words = words_of(name) if len(name) < 50 else []
    return len(words) <= 2 and any(map(_SPLIT.fullmatch, words))
