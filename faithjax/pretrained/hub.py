"""The files of a Hugging Face model, in a local folder or on the hub."""

import dataclasses
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from faithjax.errors import InputError
from faithjax.runtime.progress import DownloadBar
from faithjax.storage.files import Json

SMALL_100_FILE = "tokenization_small100.py"
"""It is never run. Its presence tells SMaLL-100 from M2M100."""

_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "tokenizer.json",
    "chat_template.jinja",
)
_VOCABULARIES = (
    "vocab.json",
    "target_vocab.json",
    "vocab-src.json",
    "vocab-tgt.json",
    "spiece.model",
    "sentencepiece.bpe.model",
    "source.spm",
    "target.spm",
    "merges.txt",
    "tokenizer.model",
)
"""A tokenizer.json stands in for these."""

SMALL_FILES = (*_SETTINGS, *_VOCABULARIES, "chat_template.json", SMALL_100_FILE)
"""All but the weights. An exported model gets them back unchanged."""


class UnreachableError(InputError):
    """The hub gave no answer, as opposed to one that it lacks the model."""


def is_hub_name(name: str) -> bool:
    """`owner/name`, unless `owner` is a folder here, which makes it a mistyped path."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.is_dir()


@dataclasses.dataclass(frozen=True)
class Repository:
    """A model's folder. `commit` is set if it is a download from the hub."""

    name: str
    folder: Path
    commit: str | None = None

    @classmethod
    def download(cls, name: str, revision: str | None) -> Self:
        """Fetches all but the weights, so that a model that cannot be used is refused quickly."""
        try:
            folder = _snapshot(name, revision, SMALL_FILES)
        except UnreachableError as error:
            # Another program may have filled the cache, with only the files that it needed.
            try:
                folder = _snapshot(name, revision, _SETTINGS, local_files_only=True)
                if not (folder / "tokenizer.json").is_file():
                    _snapshot(name, revision, _VOCABULARIES, local_files_only=True)
            except UnreachableError:
                raise error from error.__cause__
        return cls(name, folder, folder.name)

    def fetch(self, *files: str) -> None:
        """Makes sure that the folder has those of these files that the model has."""
        if self.commit and not all(map(self.has, files)):
            _snapshot(self.name, self.commit, ["config.json", *files])

    @property
    def or_not_cached(self) -> str:
        """For an error about a missing file. Offline, the hub's library may hide the difference."""
        return " (or the hub cannot be reached, and the cache lacks it)" if self.commit else ""

    def has(self, file: str) -> bool:
        return (self.folder / file).is_file()

    def read(self, file: str) -> bytes:
        if not self.has(file):
            raise InputError(
                f"{self.name} has no {file}{self.or_not_cached}; save the model with its tokeniser"
            )
        return (self.folder / file).read_bytes()

    def json(self, file: str) -> Json:
        """The object in a file, which is empty if there is no such file."""
        try:
            return {**json.loads(self.read(file))} if self.has(file) else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{file} of {self.name} is damaged: {error}") from error


def _snapshot(name: str, revision: str | None, files: Sequence[str], **options: Any) -> Path:
    import huggingface_hub  # Not needed for local models.
    from huggingface_hub import errors

    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=[*files], tqdm_class=DownloadBar, **options
            )
        )
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{name} has no revision {revision!r} on the Hugging Face hub") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{name} is no folder here and no open model on the Hugging Face hub; "
            "check the name, and for a private or gated model set HF_TOKEN"
        ) from error
    except Exception as error:  # Its HTTP library, and so the errors, differ between versions.
        reason = str(error.__cause__ or error).partition("\n")[0]
        raise UnreachableError(
            f"cannot download {name} ({reason}); with no network, run `hf download {name} "
            "--local-dir D` on a machine that has one, and give the folder D as the model"
        ) from error
