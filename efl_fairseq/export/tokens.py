"""Tokenizers that add the special tokens themselves, as other libraries expect."""

import tokenizers
from tokenizers import normalizers
from tokenizers.processors import TemplateProcessing

from efl_fairseq.classifier.formulation import DescriptionFormulation, Formulation
from efl_fairseq.export.layout import prompt_of
from efl_fairseq.zoo.tokenizer import Tokenizer

# What `cell_text` replaces.
CLEANED = {"\r\n": "\n", "\r": "\n", "\0": "", "\xa0": " ", "\ufeff": ""}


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


def for_graph(formulation: Formulation, most_tokens: int, *, pair: bool) -> tokenizers.Tokenizer:
    """It cleans, shortens each text to `most_tokens` and pads, so the caller has nothing to set."""
    own, trunk_only = formulation.tokenizer, isinstance(formulation, DescriptionFormulation)
    tokenizer = with_template(own, trunk_only=trunk_only)
    steps: list[normalizers.Normalizer] = [normalizers.Replace(*both) for both in CLEANED.items()]
    steps += [normalizers.NFC(), normalizers.Strip()]
    if space := prompt_of(formulation)[1]:
        steps.append(normalizers.Prepend(space))
    if tokenizer.normalizer is not None:
        steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.enable_truncation(
        most_tokens * (1 + pair) + tokenizer.num_special_tokens_to_add(pair)
    )
    tokenizer.enable_padding(pad_id=own.pad, pad_token=tokenizer.id_to_token(own.pad))
    return tokenizer
