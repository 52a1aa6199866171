from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from efl_fairseq.errors import markdown_text

PIECES = [*"\\`*_[]()!<>|~$&#;: a1é", "&amp;", "![i](x.png)", "<b>", "<http://x.org>", "__"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_cell_renders_as_its_text_and_nothing_else(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(f"| a | b |\n| - | - |\n| {markdown_text(text)} | end |")
    cell, end = [token.children for token in tokens if token.type == "inline"][2:]
    assert {token.type for token in cell} <= {"text"} and end[0].content == "end"
    assert "".join(token.content for token in cell) == " ".join(text.split())


def test_harmless_texts_stay_and_others_are_inert():
    for text in ("card_arrival", "Q&A: what's new? (2024)", "日本語", "a > b, #1!", "org/model-v2"):
        assert markdown_text(text) == text
    assert markdown_text("https://x.org www.x.org") == r"https\://x.org www\.x.org"
    assert markdown_text("$a$ :cat: e\x1b\n# b") == r"\$a\$ \:cat: e\\x1b # b"
    assert len(markdown_text("x" * 500_000)) == 1000
