"""What a converted model's folder states beside its weights."""

import dataclasses
from typing import Annotated, NamedTuple, Self

import msgspec

from faithjax.pretrained.converted.binary import FILE
from faithjax.pretrained.families.family import require
from faithjax.pretrained.hub import Repository
from faithjax.storage.files import Json
from faithjax.tokenization.words import SIDES

_ARGOS = "model"
"""Where a package of Argos Translate has the converted model."""

_KINDS = ("shared", *SIDES)
_FILES = (FILE, *(f"{kind}_vocabulary.{form}" for kind in _KINDS for form in ("json", "txt")))


class Config(msgspec.Struct, frozen=True):
    """The keys of config.json, with CTranslate2's defaults. `loader` is that of `transformers`."""

    unk_token: str | None = "<unk>"
    bos_token: str | None = "<s>"
    eos_token: str = "</s>"
    decoder_start_token: str | None = "<s>"
    add_source_bos: bool = False
    add_source_eos: bool = False
    layer_norm_epsilon: Annotated[float, msgspec.Meta(ge=0)] | None = None
    multi_query_attention: bool = False
    ctranslate2_version: str | None = None
    loader: str | None = None

    @property
    def is_from_transformers(self) -> bool:
        """That converter leaves the source's end token to the tokeniser, and says nothing of it.

        Older versions name no `loader`. But each other converter either sets `add_source_eos` or
        starts the decoder with a token of its own, which no encoder-decoder of `transformers` does.
        """
        borrowed = self.decoder_start_token in (None, self.eos_token, "<pad>")
        return bool(self.loader) or (borrowed and not self.add_source_eos)


def is_converted(repository: Repository) -> bool:
    config = repository.json("config.json")
    has_weights = repository.has(FILE) or repository.has(f"{_ARGOS}/{FILE}")
    return "add_source_eos" in config or (has_weights and "model_type" not in config)


class Folder(NamedTuple):
    """A converted model's folder.

    Attributes:
        model: The folder with model.bin.
        package: The folder with the tokeniser, which for Argos Translate is the one around it.
        metadata: That of Argos Translate, or else empty.
    """

    model: Repository
    package: Repository
    metadata: Json

    @classmethod
    def of(cls, repository: Repository) -> Self:
        if not repository.has(FILE):
            repository.fetch(*_FILES, "*.model", "*.spm")
        model = package = repository
        if repository.has(f"{_ARGOS}/{FILE}") and not repository.has(FILE):
            model = dataclasses.replace(repository, folder=repository.folder / _ARGOS)
        elif (folder := repository.folder.absolute()).name == _ARGOS:
            package = dataclasses.replace(repository, folder=folder.parent)
        if not model.has(FILE):
            raise ValueError(f"it has no {FILE}{model.or_not_cached}")
        metadata = package.json("metadata.json")
        if not {"from_code", "to_code"} <= metadata.keys():
            return cls(model, repository, {})
        return cls(model, package, metadata)

    def config(self) -> Config:
        if not (stored := self.model.json("config.json")):
            raise ValueError("it has no config.json, which names its special tokens")
        unknown = stored.keys() - set(Config.__struct_fields__)
        # Some publishers add the config of the original, which CTranslate2 does not read.
        require(stored, **dict.fromkeys(sorted(unknown) * ("model_type" not in stored)))
        require(stored, multi_query_attention=False)
        try:
            return msgspec.convert(stored, Config)
        except msgspec.ValidationError as error:
            raise ValueError(f"its config.json is damaged: {error}") from error

    def vocabulary(self, side: str) -> list[str]:
        """The token of each id. Until version 3.15, CTranslate2 wrote them one a line."""
        names = [
            f"{kind}_vocabulary.{form}" for kind in ("shared", side) for form in ("json", "txt")
        ]
        if not (name := next(filter(self.model.has, names), None)):
            raise ValueError(f"it has neither {names[0]} nor {names[2]}")
        try:
            text = self.model.read(name).decode("utf-8-sig")
            if name.endswith(".json"):
                return msgspec.json.decode(text, type=list[str])
            # As in CTranslate2, a carriage return is part of a token unless every line has one.
            is_crlf = text.count("\n") == text.count("\r\n")
            return text.replace("\r\n", "\n" if is_crlf else "\r\n").removesuffix("\n").split("\n")
        except (ValueError, msgspec.DecodeError) as error:
            raise ValueError(f"its {name} is damaged: {error}") from error
