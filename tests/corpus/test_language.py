import pytest

from efl_fairseq.corpus.cells import looks_foreign


@pytest.mark.parametrize(
    "texts",
    [
        ["Das Paket ist nicht angekommen", "Ich warte auf eine Antwort und bin sehr müde"],
        ["El paquete no llegó y nadie responde", "Quiero una solución para mi pedido, por favor"],
        ["Посылка так и не пришла"],
        ["我的包裹还没有到", "请尽快给我退款"],
    ],
)
def test_other_languages_are_noticed(texts):
    assert looks_foreign(texts)


@pytest.mark.parametrize(
    "texts",
    [
        [],
        ["123", "👍"],
        ["refund", "parcel lost", "card declined", "login error"],
        ["The crème brûlée at La Maison de la Mer in Los Angeles was a delight"],
        ["My parcel has not arrived and I want it back"] * 9 + ["Посылка так и не пришла"],
    ],
)
def test_english_and_doubtful_texts_are_let_be(texts):
    assert not looks_foreign(texts)
