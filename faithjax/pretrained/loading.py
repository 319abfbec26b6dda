"""Opening whatever a user names as a model: our own folder, another library's, or a hub name."""

import contextlib
from collections.abc import Iterator

from faithjax.errors import InputError
from faithjax.language.word_classes import WordClasses
from faithjax.pretrained.conversion import embedding_settings, to_params
from faithjax.pretrained.converted.folder import is_converted
from faithjax.pretrained.converted.loading import load_converted
from faithjax.pretrained.families import family_of
from faithjax.pretrained.families.family import require
from faithjax.pretrained.hub import SMALL_FILES, Repository, is_hub_name
from faithjax.pretrained.languages import check_direction, parse_languages
from faithjax.pretrained.request import Request
from faithjax.pretrained.weights import read_tensors
from faithjax.storage.files import local_path
from faithjax.storage.translator import Translator, stored_aligner

_VOCABULARIES = ("source_vocabulary", "target_vocabulary")
_CHECKPOINTS = (".pt", ".npz", ".safetensors", ".index")


def open_model(request: Request) -> Translator:
    request.holding.check()
    if repository := find_repository(request):
        return load_pretrained(repository, request)
    _refuse_checkpoint(request.name)
    translator = Translator.load(local_path(request.name), request.holding)
    request.refuse_tokenizer()
    if request.prefix is not None:
        raise InputError(f"{request.name} was saved by faithjax, so its prefix cannot be changed")
    if request.prompt is not None or request.prompt_scores:
        raise InputError(
            f"{request.name} was saved by faithjax with its prompt; for --prompt or "
            "--prompt_scores, `export` it and name the exported folder"
        )
    if request.languages:
        check_direction(request.name, translator.languages, parse_languages(request.languages))
    return translator


def find_repository(request: Request) -> Repository | None:
    """The Hugging Face or CTranslate2 model that is meant, if one is."""
    if is_hub_name(request.name):
        return Repository.download(request.name, request.revision)
    if request.revision:
        raise InputError(f"only a hub model has revisions, and {request.name} is a path")
    repository = Repository(request.name, local_path(request.name))
    is_theirs = "model_type" in repository.json("config.json") or is_converted(repository)
    return repository if is_theirs else None


def load_pretrained(repository: Repository, request: Request) -> Translator:
    """Everything that can be refused without the weights is checked before they are fetched."""
    if is_converted(repository):
        with _naming_faults(repository):
            return load_converted(repository, request)
    stored = repository.json("config.json")
    family = family_of(stored, repository.name)
    request.refuse_tokenizer()
    with _naming_faults(repository):
        require(stored, quantization_config=None)
        config = family.config(stored)
        settings, subwords = family.settings(config), family.subwords(repository)
        task = family.task(repository, subwords[0], request)
        if not task.prompt:
            request.refuse_prompt()
        # Until the weights show more, the model is the smallest that the config allows.
        least = dict.fromkeys(_VOCABULARIES, config.get("vocab_size", len(subwords[0].ids)))
        least |= {"shared_embeddings": True, "tied_output": True}
        request.holding.check_fits(repository.name, family.architecture(**least | settings))

        tensors = read_tensors(repository)
        settings = embedding_settings(tensors, family, config) | settings
        wiring = family.wire(repository, task, subwords, [settings[key] for key in _VOCABULARIES])
        model = family.architecture(**settings, **wiring.settings)
        params = to_params(tensors, model, family, request.holding)
    return Translator(
        model,
        params,
        wiring.source,
        wiring.target,
        WordClasses(wiring.target.splitter.language),
        generation=wiring.generation,
        origin={"name": repository.name, "commit": repository.commit, **task.describe()},
        original_files={
            file: repository.read(file) for file in SMALL_FILES if repository.has(file)
        },
        aligner=stored_aligner(repository.folder),
    )


@contextlib.contextmanager
def _naming_faults(repository: Repository) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        ArithmeticError,
    ) as error:
        reason = f"its files lack {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot load {repository.name}: {reason}") from error


def _refuse_checkpoint(name: str) -> None:
    """Tells the way from a toolkit's own files to a folder that can be opened."""
    path = local_path(name)
    if path.is_file() and path.suffix == ".argosmodel":
        raise InputError(f"{name} is a zip archive; unpack it, and name the folder in it")
    if path.is_file() and path.name == "model.bin":
        raise InputError(f"{name} is one file of a model; name its folder, {path.parent}")
    files = path.iterdir() if path.is_dir() else [path] * path.is_file()
    is_ours = (path / "model.json").exists() or (path / "params.npz").exists()
    if not is_ours and any(file.suffix in _CHECKPOINTS for file in files):
        raise InputError(
            f"{name} looks like a toolkit's checkpoint; convert it with CTranslate2, as "
            "docs/toolkits.md shows, and name the converted folder"
        )
