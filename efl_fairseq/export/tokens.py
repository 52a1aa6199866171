"""A tokenizer that adds the special tokens itself, as other libraries expect."""

import tokenizers
from tokenizers.processors import TemplateProcessing

from efl_fairseq.zoo.tokenizer import Tokenizer


def with_template(tokenizer: Tokenizer, *, trunk_only: bool = False) -> tokenizers.Tokenizer:
    """`trunk_only` gives the text that descriptions share, in place of a whole sequence."""
    portable = tokenizer.portable()
    bos, eos = (portable.id_to_token(token) for token in (tokenizer.bos, tokenizer.eos))
    start, between = ([], [eos]) if trunk_only else ([bos], [eos, eos])
    portable.post_processor = TemplateProcessing(
        single=[*start, "$A", eos],
        pair=[*start, "$A", *between, "$B", eos],
        special_tokens=[(bos, tokenizer.bos), (eos, tokenizer.eos)],
    )
    return portable
