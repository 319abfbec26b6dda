"""M2M100 and NLLB, which take a tag of each language, and SMaLL-100, which takes the target's."""

import re

from faithjax.errors import InputError
from faithjax.language.known_pairs import M2M_100_CODES
from faithjax.pretrained import tokenizers
from faithjax.pretrained.families import fairseq
from faithjax.pretrained.families.family import Family
from faithjax.pretrained.hub import SMALL_100_FILE, Repository
from faithjax.pretrained.languages import Task, find_tag, required_languages
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords
from faithjax.storage.files import Json

_TAG = re.compile(r"__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}")  # M2M100's, and NLLB's.
_CODES = {
    "m2m100": M2M_100_CODES,
    "wmt21": "en ha is ja cs ru zh de",
}


def _settings(config: Json) -> Json:
    shared = fairseq.settings({"activation_function": "relu", "scale_embedding": True} | config)
    return shared | {"pre_norm": True, "positions": "fairseq", "output_bias": False}


def _subwords(repository: Repository) -> tuple[Subwords, Subwords]:
    if repository.has("vocab.json"):
        plain = Subwords(repository.read("sentencepiece.bpe.model"), _ids(repository))
    elif repository.has("sentencepiece.bpe.model") and not repository.has("tokenizer.json"):
        plain = tokenizers.from_fairseq(repository, tokenizers.listed_tokens(repository))
    else:
        plain = tokenizers.from_tokenizer_json(repository)
    both = tokenizers.with_added_tokens(plain, repository)._replace(tag=_TAG)
    return both, both


def _ids(repository: Repository) -> dict[str, int]:
    """M2M100's language tags follow its vocabulary, and its files need not list them."""
    ids = repository.json("vocab.json")
    codes = _CODES[repository.json("tokenizer_config.json").get("language_codes", "m2m100")]
    return ids | {f"__{code}__": index for index, code in enumerate(codes.split(), len(ids))}


def _task(repository: Repository, subwords: Subwords, request: Request) -> Task:
    if not (tags := subwords.tags()):
        raise InputError(
            f"the tokeniser's files of {repository.name} list no language tags; "
            "add its special_tokens_map.json or tokenizer.json"
        )
    pair = required_languages(repository.name, request.languages, "en-de")
    source, target = (find_tag(repository.name, code, tags) for code in pair)
    if not repository.has("vocab.json"):  # NLLB.
        legacy = repository.json("tokenizer_config.json").get("legacy_behaviour")
        return Task(pair, request.prefix or "", source, target, tag_last=bool(legacy))
    if _is_small_100(repository):
        return Task(pair, request.prefix or "", source_tag=target)
    return Task(pair, request.prefix or "", source, target)


def _is_small_100(repository: Repository) -> bool:
    """SMaLL-100 (Mohammadshahi et al., 2022) has M2M100's architecture and vocabulary."""
    config, tokenizer = repository.json("config.json"), repository.json("tokenizer_config.json")
    parent = str(config.get("_name_or_path")).lower()
    names = f"{parent} {tokenizer.get('tokenizer_class')}".lower()
    if repository.has(SMALL_100_FILE) or re.search("small-?100", names):
        return True
    # transformers drops these names when it saves a fine-tuned copy, which leaves only its depth.
    if (config["encoder_layers"], config["decoder_layers"]) == (12, 3) and "m2m" not in parent:
        raise InputError(
            f"{repository.name} has the layers of SMaLL-100, which takes other language tags than "
            'M2M100; say which it is in its config.json, as "_name_or_path": "small100" or "m2m100"'
        )
    return False


M2M_100 = Family("M2M100, SMaLL-100, NLLB", _settings, fairseq.LAYOUT, _subwords, _task)
