"""Opening whatever a user names as a model: our own folder, a Hugging Face folder or a hub name."""

from typing import NamedTuple

from faithjax.errors import DirectionError, InputError
from faithjax.files import local_path
from faithjax.models.transformer import Transformer
from faithjax.pretrained.conversion import embedding_settings, to_params
from faithjax.pretrained.families import family_of
from faithjax.pretrained.generation_config import read_generation
from faithjax.pretrained.hub import SMALL_FILES, Repository, is_hub_name
from faithjax.pretrained.languages import Languages, parse_languages, short_codes
from faithjax.pretrained.tokenizers import make_tokenizer
from faithjax.pretrained.weights import read_tensors
from faithjax.text.word_classes import WordClasses
from faithjax.translator import Translator, check_finite, stored_aligner


class Request(NamedTuple):
    """The flags `--model`, `--languages`, `--revision` and `--prefix`."""

    name: str
    languages: Languages = None
    revision: str | None = None
    prefix: str | None = None


def open_model(request: Request) -> Translator:
    if repository := find_repository(request):
        return load_pretrained(repository, request)
    translator = Translator.load(local_path(request.name))
    if request.prefix is not None:
        raise InputError(f"{request.name} was saved by faithjax, so its prefix cannot be changed")
    own = translator.languages
    asked = parse_languages(request.languages) if request.languages else own
    if short_codes(asked) != short_codes(own):
        raise DirectionError(f"{request.name} translates {'-'.join(own)}, not {'-'.join(asked)}")
    return translator


def find_repository(request: Request) -> Repository | None:
    """The Hugging Face model that is meant, if one is."""
    if is_hub_name(request.name):
        return Repository.download(request.name, request.revision)
    if request.revision:
        raise InputError(f"only a hub model has revisions, and {request.name} is a path")
    repository = Repository(request.name, local_path(request.name))
    return repository if "model_type" in repository.json("config.json") else None


def load_pretrained(repository: Repository, request: Request) -> Translator:
    """Everything that can be refused without the weights is checked before they are fetched."""
    config = repository.json("config.json")
    family = family_of(config, repository.name)
    try:
        settings = family.settings(config)
        source, target = family.subwords(repository)
        task = family.task(repository, source.tags(), request.languages, request.prefix)
        tag = target.ids[task.target_tag] if task.target_tag else None
        generation, end_id = read_generation(repository, tag)
        tensors = read_tensors(repository)
        model = Transformer(
            **settings,
            **embedding_settings(tensors, family, config),
            prompt_ids=generation.context[:-1],
            start_id=generation.context[-1],
            end_id=end_id,
        )
        source_tokenizer = make_tokenizer(
            source, model.source_vocabulary, task.languages[0], end_id, task.source_tag, task.prefix
        )
        target_tokenizer = make_tokenizer(
            target, model.target_vocabulary, task.languages[1], end_id
        )
        params = to_params(tensors, model, family)
        check_finite(params)
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        reason = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot load {repository.name}: {reason}") from error
    return Translator(
        model,
        params,
        source_tokenizer,
        target_tokenizer,
        WordClasses(target_tokenizer.splitter.language),
        generation=generation,
        origin={"name": repository.name, "commit": repository.commit, **task._asdict()},
        original_files={
            file: repository.read(file) for file in SMALL_FILES if repository.has(file)
        },
        aligner=stored_aligner(repository.folder),
    )
