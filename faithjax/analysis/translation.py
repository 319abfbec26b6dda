"""Translating text, and scoring it with BLEU."""

import functools
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np
import sacrebleu
from jaxtyping import Array

from faithjax.analysis.pairs import Pair, encode_lines
from faithjax.batch import Batch
from faithjax.decoding.beam import beam_search
from faithjax.decoding.generation import Generation
from faithjax.decoding.greedy import Decoded, greedy_search
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.models.interface import Model, Params
from faithjax.progress import progress_bar
from faithjax.text.batching import inference_groups
from faithjax.text.words import Splitter, clean_line
from faithjax.translator import Translator

_BATCH_TOKENS = 1536

_Length = TypeVar("_Length", int, Array)


def make_pairs(
    translator: Translator,
    sources: Sequence[str],
    targets: Sequence[str] | None = None,
    *,
    beam: int = 1,
    first: int = 1,
) -> list[Pair]:
    """Pairs each source with the given translation, or else with the model's own.

    `first` is the number of the first line, for messages.
    """
    if beam < 1:
        raise InputError(f"the beam must be at least 1, not {beam}")
    if targets is not None and len(sources) != len(targets):
        raise InputError(f"{len(sources)} sources but {len(targets)} targets")
    sentences = encode_lines(translator.source, sources, "the source", first)
    if targets is None:
        outputs = _translate(translator, [sentence.ids for sentence in sentences], beam)
        translations = [translator.target.decode(ids) for ids in outputs]
    else:
        translations = encode_lines(translator.target, targets, "the target", first)
    return list(map(Pair, sentences, translations))


def bleu(translations: Sequence[str], references: Sequence[str], splitter: Splitter) -> Json:
    """sacreBLEU from 0 to 100, with its signature. Case and tokenisation follow the model's."""
    if len(translations) != len(references):
        raise InputError(f"{len(translations)} sources but {len(references)} references")
    by_language = {"zh": "zh", "yue": "zh", "ja": "char"}.get(splitter.language, "13a")
    tokenize = "none" if splitter.tokenized else by_language
    metric = sacrebleu.BLEU(lowercase=splitter.lowercase, tokenize=tokenize, force=True)
    score = metric.corpus_score(
        [clean_line(line) for line in translations], [[clean_line(line) for line in references]]
    )
    return {"bleu": score.score, "bleu_signature": str(metric.get_signature())}


def length_limit(source_length: _Length) -> _Length:
    """A translation may be twice as long as its source, and ten tokens more."""
    return 2 * source_length + 10


def _translate(translator: Translator, sources: list[list[int]], beam: int) -> list[list[int]]:
    """A model's own limit is usually far higher, and slow, so only cut outputs get to use it."""
    outputs = _search_all(translator, sources, beam, in_full=False)
    cut = [
        ids
        if 0 < len(output) < translator.generation.max_length
        and output[-1] != translator.model.end_id
        else []
        for ids, output in zip(sources, outputs, strict=True)
    ]
    longer = _search_all(translator, cut, beam, in_full=True)
    return [second or first for first, second in zip(outputs, longer, strict=True)]


def _search_all(
    translator: Translator, sources: list[list[int]], beam: int, *, in_full: bool
) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in sources]
    lengths = [len(ids) for ids in sources]
    model, params, generation = translator.model, translator.params, translator.generation
    with progress_bar(
        "translate", total=sum(map(bool, lengths)), unit="sentence", keep=False
    ) as bar:
        for indices, shape in inference_groups(
            lengths, _BATCH_TOKENS // beam // (8 if in_full else 1)
        ):
            batch = translator.batch([sources[i] for i in indices], [[]] * len(indices), shape)
            tokens, mask = map(np.asarray, _search(model, params, batch, beam, generation, in_full))
            for row, index in enumerate(indices):
                outputs[index] = tokens[row, mask[row]].tolist()
            bar.update(len(indices))
    return outputs


@functools.partial(jax.jit, static_argnames=("model", "beam", "generation", "in_full"))
def _search(
    model: Model, params: Params, batch: Batch, beam: int, generation: Generation, in_full: bool
) -> Decoded:
    usual = length_limit(batch.source.shape[1])
    wide = functools.partial(beam_search, beam=beam, length_penalty=generation.length_penalty)
    return (wide if beam > 1 else greedy_search)(
        model,
        params,
        batch.source,
        batch.source_mask,
        max_length=generation.max_length if in_full else min(usual, generation.max_length or usual),
        limits=None if in_full else length_limit(batch.source_mask.sum(axis=1)),
        adjust=functools.partial(generation.adjust, model.end_id),
    )
