"""Finding out whether a model can translate the user's text, before its links are trusted.

A model that knows a pair finds a translation's words far likelier after their source than after
another line's. One that does not may still find them likely, as it knows the target's language.
So the measure is the difference, which is the pointwise mutual information of the two lines:

    gain = (log p(words | source) - log p(words | another source)) / number of words
"""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.pairs import Pair
from faithjax.analysis.sampling import clean_pairs, fits, sample
from faithjax.checking.likelihood import likelihood
from faithjax.errors import InputError
from faithjax.language.known_pairs import advice
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence

FEWEST_PAIRS, FEWEST_SUSPECT_PAIRS, MOST_PAIRS = 8, 20, 32
"""Fewer say little about a model, and more must fail where bad translations are expected."""

GAIN, SHARE = 1.25, 0.25
"""A model can translate if this share of the pairs gain so many nats a word. Chosen on dev text."""

_SOURCE_BYTES, _TARGET_BYTES = 150, 100
"""Only so much of a line is read. The source is longer, so that it holds what the target says."""

_STEM = 4
_BATCH_TOKENS = 512

_log = logging.getLogger(__name__)


def require_competence(direction: Direction, texts: Texts, *, suspect: bool = False) -> None:
    """Raises `InputError` if the model sees no translation in three quarters of a sample.

    A `suspect` text is expected to hold bad translations, so a short one gets only a warning.
    """
    if texts.targets is None or len(texts.sources) < FEWEST_PAIRS:
        return
    pairs = sampled_pairs(direction, texts)
    if len(pairs) < FEWEST_PAIRS:
        return
    # Nearly every text that a model can translate shows so on its first few pairs.
    found = gains(direction.translator, pairs[:FEWEST_PAIRS])
    if sum(gain > GAIN for gain in found) >= FEWEST_PAIRS / 2:
        return
    found = gains(direction.translator, pairs) if len(pairs) > FEWEST_PAIRS else found
    if len(found) < FEWEST_PAIRS or (known := sum(g > GAIN for g in found)) >= SHARE * len(found):
        return
    languages = direction.translator.languages[:: -1 if direction.swap else 1]
    fault = (
        f"{direction.name} finds a translation in only {known} of {len(found)} sampled pairs, so "
        f"it cannot translate this text as {'-'.join(languages)}, or the lines do not match; "
        f"{advice(languages, but=direction.name)}"
    )
    if suspect and len(found) < FEWEST_SUSPECT_PAIRS:
        _log.warning("Warning: %s", fault)
    else:
        raise InputError(f"{fault}; or say --force to go on")


def require_competent_models(direction: Direction, reverse: Direction | None, texts: Texts) -> None:
    """The same for a model and its reverse, whose `swap` is that of the first."""
    require_competence(direction, texts)
    if reverse:
        require_competence(reverse._replace(swap=not reverse.swap), texts)


def sampled_pairs(direction: Direction, texts: Texts) -> list[Pair]:
    """The starts of some pairs from all over the text. Lines left untranslated are passed over."""
    translator = direction.translator
    starts = (
        (_start(source, _SOURCE_BYTES), _start(target, _TARGET_BYTES))
        for source, target in clean_pairs(texts, swap=direction.swap)
        if source != target
    )
    pairs = (
        Pair(translator.source.encode(source), translator.target.encode(target))
        for source, target in sample(starts, 2 * MOST_PAIRS)
    )
    kept = [p for p in pairs if fits(translator, p) and _stems(p.target) - _stems(p.source)]
    return kept[:MOST_PAIRS]


def gains(translator: Translator, pairs: Sequence[Pair]) -> list[float]:
    """The gain of each pair that has a word to measure it on.

    Words that stand in the source too say nothing, as any model copies names. Nor do those that
    the other line has too. That line is the least alike, in case the text is made from templates.
    """
    stems = [_stems(pair.source) for pair in pairs]
    sources: list[list[int]] = []
    targets: list[list[int]] = []
    weights = []
    for number, pair in enumerate(pairs):
        after = [(number + step) % len(pairs) for step in range(1, len(pairs))]
        other = pairs[min(after, key=lambda index: len(stems[number] & stems[index]))]
        telling = _stems(pair.target) - stems[number] - _stems(other.target)
        if telling and fits(translator, Pair(other.source, pair.target)):
            sources += pair.source.ids, other.source.ids
            targets += pair.target.ids, pair.target.ids
            weights.append(_token_weights(pair.target, telling))
    job = Job("test the model", likelihood, {}, {}, _BATCH_TOKENS, 1)
    totals = np.zeros(len(sources))
    for index, log_probs in map_ids(translator, job, sources, targets):
        totals[index] = weights[index // 2] @ log_probs[: len(targets[index]), 0]
    return (totals[::2] - totals[1::2]).tolist()


def _token_weights(target: Sentence, stems: set[str]) -> Float[np.ndarray, " token"]:
    """For the mean over the words with these stems. An unknown token gains nothing."""
    chosen = {index for index, word in enumerate(target.words) if _stem(word) in stems}
    counts = [piece.word in chosen and piece.id != target.unknown_id for piece in target.pieces]
    return np.array(counts) / len(chosen)


def _start(line: str, size: int) -> str:
    """The whole words in the first `size` bytes, which say about as much in any script."""
    start = line.encode(errors="replace")[:size].decode(errors="ignore")
    return line if len(start) == len(line) else start.rpartition(" ")[0] or start


def _stem(word: str) -> str:
    return word.casefold()[:_STEM]


def _stems(sentence: Sentence) -> set[str]:
    """Of the words with a letter. Cognates often share one."""
    return {_stem(word) for word in sentence.words if any(map(str.isalpha, word))}
