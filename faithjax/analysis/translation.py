"""Translating text, and scoring it with BLEU."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
import sacrebleu

from faithjax.analysis.pairs import Pair, encode_lines
from faithjax.batch import Batch
from faithjax.decoding.beam import beam_search
from faithjax.decoding.greedy import Decoded, greedy_search
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.models.interface import Model, Params
from faithjax.progress import progress_bar
from faithjax.text.batching import inference_groups
from faithjax.text.words import Splitter, clean_line
from faithjax.translator import Translator

_BATCH_TOKENS = 1536


def make_pairs(
    translator: Translator,
    sources: Sequence[str],
    targets: Sequence[str] | None = None,
    *,
    beam: int = 1,
) -> list[Pair]:
    """Pairs each source with the given translation, or else with the model's own."""
    if beam < 1:
        raise InputError(f"the beam must be at least 1, not {beam}")
    if targets is not None and len(sources) != len(targets):
        raise InputError(f"{len(sources)} sources but {len(targets)} targets")
    sentences = encode_lines(translator.source, sources, "the source")
    if targets is None:
        outputs = _translate(translator, [sentence.ids for sentence in sentences], beam)
        translations = [translator.target.decode(ids) for ids in outputs]
    else:
        translations = encode_lines(translator.target, targets, "the target")
    return list(map(Pair, sentences, translations))


def bleu(translations: Sequence[str], references: Sequence[str], splitter: Splitter) -> Json:
    """sacreBLEU from 0 to 100, with its signature. Case and tokenisation follow the model's."""
    if len(translations) != len(references):
        raise InputError(f"{len(translations)} sources but {len(references)} references")
    by_language = {"zh": "zh", "ja": "char"}.get(splitter.language, "13a")
    tokenize = "none" if splitter.tokenized else by_language
    metric = sacrebleu.BLEU(lowercase=splitter.lowercase, tokenize=tokenize, force=True)
    score = metric.corpus_score(
        [clean_line(line) for line in translations], [[clean_line(line) for line in references]]
    )
    return {"bleu": score.score, "bleu_signature": str(metric.get_signature())}


def _translate(translator: Translator, sources: list[list[int]], beam: int) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in sources]
    lengths = [len(ids) for ids in sources]
    with progress_bar(
        "translate", total=sum(map(bool, lengths)), unit="sentence", keep=False
    ) as bar:
        for indices, shape in inference_groups(lengths, _BATCH_TOKENS // beam):
            batch = translator.batch([sources[i] for i in indices], [[]] * len(indices), shape)
            tokens, mask = map(
                np.asarray, _search(translator.model, translator.params, batch, beam)
            )
            for row, index in enumerate(indices):
                outputs[index] = tokens[row, mask[row]].tolist()
            bar.update(len(indices))
    return outputs


@functools.partial(jax.jit, static_argnames=("model", "beam"))
def _search(model: Model, params: Params, batch: Batch, beam: int) -> Decoded:
    """A translation may be twice as long as its source, and ten tokens more."""
    search = functools.partial(beam_search, beam=beam) if beam > 1 else greedy_search
    return search(
        model,
        params,
        batch.source,
        batch.source_mask,
        max_length=2 * batch.source.shape[1] + 10,
        limits=2 * batch.source_mask.sum(axis=1) + 10,
    )
