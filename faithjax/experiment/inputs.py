"""The corpus and the starting model that a config names."""

import dataclasses
import itertools
import json
import logging
from collections.abc import Mapping
from typing import cast

import jax
import numpy as np
from ml_collections import ConfigDict

from faithjax.analysis.pairs import MAX_PIECES, check_room, encode_lines
from faithjax.datasets.demo import demo_corpus
from faithjax.errors import InputError
from faithjax.experiment.plan import build_model, with_pointer
from faithjax.experiment.token_cache import Tokenised, cached, describe_tokenizer
from faithjax.formats.corpus import Corpus, Split, read_corpus
from faithjax.formats.word_lists import with_files
from faithjax.language.word_classes import WordClasses
from faithjax.models.interface import points
from faithjax.pretrained.languages import short_codes
from faithjax.pretrained.loading import Request, open_model
from faithjax.runtime import devices
from faithjax.runtime.capacity import Holding
from faithjax.storage.files import local_path
from faithjax.storage.translator import Translator
from faithjax.tokenization.splitters import SPLITTERS, Splitter, UnicodeSplitter
from faithjax.tokenization.tokenizer import Tokenizer, learn_vocabulary, same_spelling
from faithjax.tokenization.vocabulary import Vocabulary
from faithjax.tokenization.words import SIDES
from faithjax.training.data import (
    TrainingData,
    WordPairs,
    encode_pairs,
    split_pairs,
    without_some_stops,
)

SYNTHETIC_NOTE = "The corpus is synthetic: a small grammar made it. Real text gives other figures."

_log = logging.getLogger(__name__)


def is_synthetic(config: ConfigDict) -> bool:
    """Whether the demo's corpus is used. `data.dir` and `data.tfds` override it."""
    return config.data.synthetic_pairs > 0 and not (config.data.dir or config.data.tfds)


def load_corpus(config: ConfigDict) -> Corpus:
    data = config.data
    languages = (data.source, data.target)
    if not all(languages) or data.source == data.target:
        raise InputError("config: data.source and data.target must name two languages")
    if data.gold_first not in ("", *languages):
        raise InputError(f"config: data.gold_first must be {data.source} or {data.target}")
    if data.gold_base not in (None, 0, 1):
        raise InputError("config: data.gold_base must be 0 or 1")
    if data.dir:
        return read_corpus(
            local_path(data.dir),
            languages,
            encoding=data.encoding,
            kind=data.format,
            columns=data.columns,
            gold_base=data.gold_base,
            swap_gold=data.gold_first == data.target,
        )
    if data.tfds:
        from faithjax.datasets.reading import read_tfds  # Slow to import.

        return read_tfds(data.tfds, languages, mirror=data.mirror, archive=data.archive)
    if not is_synthetic(config):
        raise InputError(
            "name the corpus with --config.data.dir=D, a folder of "
            f"{{train,valid,test}}.{{{data.source},{data.target}}}"
        )
    if languages != ("de", "en"):
        raise InputError("the synthetic corpus is de-en; name yours with --config.data.dir=D")
    _log.info(SYNTHETIC_NOTE)
    return demo_corpus(data.synthetic_pairs)


def starting_point(
    config: ConfigDict, corpus: Corpus, *, pointer: bool = False
) -> tuple[Translator, TrainingData]:
    """The model of `config.init`, or a random one with new vocabularies, and its training pairs."""
    data, text = config.data, config.text
    initial = _initial_model(config)
    if initial and pointer and not points(initial.model):
        raise InputError(
            f"config: {config.init} has no pointer, and one cannot be added to a trained model"
        )
    if initial:
        source, target = initial.source.splitter, initial.target.splitter
        classes = initial.word_classes
    else:
        source, target = _new_splitters(config)
        classes = WordClasses(data.target, tags=corpus.tags)
    classes = with_files(classes, text.function_words, text.tags, data.encoding)
    train = corpus.splits["train"]

    def tokenise() -> Tokenised:
        pairs, note = split_pairs(train, source, target, data.max_words)
        sides = (
            (initial.source, initial.target)
            if initial
            else _new_tokenizers(config, (source, target), pairs, pointer)
        )
        encoded = encode_pairs(*sides, classes, pairs)
        if lost := len(pairs.lines) - len(encoded.sources.lengths()):
            note += f", and {lost:,} over {MAX_PIECES} tokens"
        return Tokenised(*sides, encoded, note)

    settings = [source, target, data.max_words, json.dumps(classes.to_json(), sort_keys=True)]
    if initial:
        settings += map(describe_tokenizer, (initial.source, initial.target))
    else:
        settings += [
            text.vocabulary,
            text.vocab_size,
            text.min_count,
            config.model.source_end_token,
            pointer,
        ]
    found = cached(itertools.chain(map(str, settings), train.source, train.target), tokenise)
    _log.info("Training on %s pairs; %s", f"{len(found.data.sources.lengths()):,}", found.note)

    if initial:
        lengths = (side.lengths().tolist() for side in found.data[:2])
        check_room(initial, zip(*lengths, strict=True), "training pair", "lower data.max_words")
    counts = np.bincount(found.data.targets.values, minlength=len(found.target.vocabulary))
    if initial:
        counts += 0 if initial.target_counts is None else initial.target_counts
        translator = dataclasses.replace(initial, word_classes=classes, target_counts=counts)
    else:
        model = build_model(config, len(found.source.vocabulary), len(found.target.vocabulary))
        if pointer:
            copies = same_spelling(
                cast(Vocabulary, found.source.vocabulary), cast(Vocabulary, found.target.vocabulary)
            )
            model = with_pointer(config, model, copies)
        params = jax.jit(model.init)(jax.random.key(config.seed))
        if config.shard:
            params = jax.device_put(params, devices.weight_shardings(params))
        translator = Translator(
            model, params, found.source, found.target, classes, target_counts=counts
        )
    _log.info(
        "The model has %s parameters, and vocabularies of %s and %s",
        f"{sum(leaf.size for leaf in jax.tree.leaves(translator.params)):,}",
        f"{len(translator.source.vocabulary):,}",
        f"{len(translator.target.vocabulary):,}",
    )
    if points(translator.model):
        return translator, without_some_stops(found.data, translator.source)
    return translator, found.data


def _new_tokenizers(
    config: ConfigDict, splitters: tuple[Splitter, Splitter], pairs: WordPairs, pointer: bool
) -> tuple[Tokenizer, Tokenizer]:
    """Learns both vocabularies. A pointer's source also gets a NULL token and an end token."""
    text = config.text
    # It learns to copy an unknown word from the words that are unknown in training.
    min_count = max(text.min_count, 2) if pointer else text.min_count

    def learn(sentences: list[list[str]]) -> Vocabulary:
        return learn_vocabulary(text.vocabulary, sentences, text.vocab_size, min_count)

    if pointer and text.vocabulary != "words":  # So that a name has the same subwords on each side.
        source = target = learn(pairs.sources + pairs.targets)
    else:
        source, target = learn(pairs.sources), learn(pairs.targets)
    return (
        Tokenizer(splitters[0], source, config.model.source_end_token or pointer, pointer),
        Tokenizer(splitters[1], target, end_token=True),
    )


def _new_splitters(config: ConfigDict) -> tuple[Splitter, Splitter]:
    """The source needs no spacing markers, since it is never detokenised.

    Scripts without spaces are split into characters only for a vocabulary of words, so that
    subwords can span several characters.
    """
    data, text = config.data, config.text
    if text.splitter not in SPLITTERS:
        raise InputError(f"config: text.splitter must be one of {', '.join(SPLITTERS)}")
    if data.tokenized or text.splitter == "moses":
        return (
            Splitter(data.source, data.tokenized, text.lowercase),
            Splitter(data.target, data.tokenized, text.lowercase),
        )
    characters = text.vocabulary == "words"
    return (
        UnicodeSplitter(data.source, False, text.lowercase, characters, marks=False),
        UnicodeSplitter(data.target, False, text.lowercase, characters),
    )


def _initial_model(config: ConfigDict) -> Translator | None:
    options = config.pretrained
    Holding(shard=config.shard).check()
    if not config.init:
        named = options.languages or options.revision or options.tokenizer
        if named or {options.prefix, options.prompt} != {None}:
            raise InputError("config: the section pretrained needs a model in init")
        return None
    languages = options.languages or (config.data.source, config.data.target)
    given = languages, options.revision or None, options.prefix, options.prompt
    holding, tokenizer = Holding(shard=config.shard, training=True), options.tokenizer or None
    model = open_model(Request(config.init, *given, holding=holding, tokenizer=tokenizer))
    of_model = short_codes(model.languages)
    corpus = short_codes([config.data.source, config.data.target])
    # A pretrained model may spell a language unlike the corpus's file names. Ours never does.
    if (
        of_model[0] == corpus[1]
        or of_model[1] == corpus[0]
        or (of_model != corpus and not model.origin)
    ):
        raise InputError(
            f"config: pretrained.languages is {options.languages}, "
            f"but the corpus is {config.data.source}-{config.data.target}"
        )
    return model


def check_lengths(translator: Translator, splits: Mapping[str, Split]) -> None:
    """Refuses now a held-out sentence that would stop the evaluation hours later."""
    for name, split in splits.items():
        if name != "train":
            for side, language in zip(SIDES, translator.languages, strict=True):
                encode_lines(translator, side, getattr(split, side), f"{name}.{language}")
