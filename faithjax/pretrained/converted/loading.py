"""A CTranslate2 folder as a `Translator`."""

import dataclasses
import logging

from faithjax.decoding.generation import Generation
from faithjax.language.word_classes import WordClasses
from faithjax.models.transformer import Transformer
from faithjax.pretrained.converted.architecture import Architecture
from faithjax.pretrained.converted.binary import FILE, Variables
from faithjax.pretrained.converted.folder import Config, Folder
from faithjax.pretrained.converted.subwords import choose, read_subwords
from faithjax.pretrained.converted.task import read_task, tag_pattern
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords, make_tokenizer, template_pieces
from faithjax.storage.translator import Translator, stored_aligner
from faithjax.tokenization.cleaning import clean_line
from faithjax.tokenization.pretrained_tokenizer import PretrainedTokenizer
from faithjax.tokenization.prompt import Prompt
from faithjax.tokenization.words import SIDES

_log = logging.getLogger(__name__)


def load_converted(repository: Repository, request: Request) -> Translator:
    """Raises `ValueError` where the folder is at fault. The weights are read last."""
    request.refuse_prompt()
    folder = Folder.of(repository)
    variables, config = Variables(folder.model.folder / FILE), folder.config()
    architecture = Architecture(variables, config.layer_norm_epsilon)
    settings, vocabularies = architecture.settings, list(map(folder.vocabulary, SIDES))
    for side, vocabulary in zip(SIDES, vocabularies, strict=True):
        if len(vocabulary) != (size := settings[f"{side}_vocabulary"]):
            raise ValueError(
                f"it lists {len(vocabulary)} {side} tokens, and has weights for {size}"
            )

    task = read_task(folder, config, settings, vocabularies[0], request)
    choices = choose(folder, request.tokenizer)
    subwords = read_subwords(choices, vocabularies, task.languages, config)
    tag = tag_pattern(vocabularies[0], config) if request.prefix != "" else None
    source, target = (
        make_tokenizer(side._replace(tag=tag), len(vocabulary), language)
        for side, vocabulary, language in zip(subwords, vocabularies, task.languages, strict=True)
    )
    source = _framed(source, subwords[0], task, config)
    target = dataclasses.replace(target, end_id=_id(subwords[1], config.eos_token), end_token=True)
    *given, start_id = context = _context(subwords[1], task, config, settings["blank_start"])
    model = Transformer(
        **settings, prompt_ids=tuple(given), start_id=start_id, end_id=target.end_id
    )
    request.holding.check_fits(repository.name, model)
    params = architecture.params(request.holding)

    formats = [name for name in variables.formats() if name != "float32"]
    if narrow := [name for name in formats if name != request.holding.dtype]:
        _log.warning(
            "%s has %s weights, which are widened to %s. CTranslate2 gives the same results "
            "with compute_type=float32",
            *(repository.name, " and ".join(narrow), request.holding.dtype),
        )
    stored = {"weights": formats or ["float32"], "tokenizer": list(map(str, choices))}
    return Translator(
        model,
        params,
        source,
        target,
        WordClasses(target.splitter.language),
        # CTranslate2 writes at least one token, of which a forced tag is one.
        generation=Generation(min_length=int(not task.target_tag), context=tuple(context)),
        origin={"name": repository.name, "commit": repository.commit, **task.describe()}
        | {"ctranslate2": stored},
        aligner=stored_aligner(repository.folder),
    )


def _framed(
    tokenizer: PretrainedTokenizer, subwords: Subwords, task: Task, config: Config
) -> PretrainedTokenizer:
    """The source's tokeniser, with all that the model reads around a sentence."""
    vocabulary = tokenizer.vocabulary
    tags = (_id(subwords, task.source_tag),) if task.source_tag else ()
    prefix = tuple(vocabulary.encode(vocabulary.marked(clean_line(task.prefix)))[0])
    # A tokenizer.json may put `<s>` first. If it puts a tag, that is the one it was saved with.
    before, after = template_pieces(subwords)
    starts = config.add_source_bos or config.loader == "BartLoader" or config.bos_token in before
    ends = config.add_source_eos or config.is_from_transformers or config.eos_token in after
    first = (_id(subwords, config.bos_token),) if starts else ()
    prompt = Prompt(first + prefix, tags) if task.tag_last else Prompt(first + tags + prefix)
    end_id = _id(subwords, config.eos_token) if ends else tokenizer.end_id
    return dataclasses.replace(tokenizer, prompt=prompt, end_id=end_id, end_token=ends)


def _context(subwords: Subwords, task: Task, config: Config, blank_start: bool) -> list[int]:
    """The tokens that the decoder is given."""
    start = config.decoder_start_token
    if start is None and not task.target_tag:
        raise ValueError(
            "its decoder_start_token is null, and it has no language tag to start from; "
            "convert it without --no_default_special_tokens"
        )
    if start is None or (blank_start and start not in subwords.ids):  # Marian has no `<s>`.
        start = config.eos_token
    tokens = [start] * (not task.tag_starts) + ([task.target_tag] if task.target_tag else [])
    return [_id(subwords, token) for token in tokens]


def _id(subwords: Subwords, token: str | None) -> int:
    if token not in subwords.ids:
        raise ValueError(f"its vocabulary lacks the token {token!r:.40}")
    return subwords.ids[token]
