"""A corpus from a prepared tensorflow-datasets folder, read without TensorFlow or a network."""

import os
from pathlib import Path

from faithjax.errors import InputError
from faithjax.text.corpus import Corpus, Split

os.environ.setdefault("NO_GCE_CHECK", "true")  # Else the import asks for cloud credentials.

import tensorflow_datasets as tfds

_SPLITS = {"train": "train", "valid": "validation", "test": "test"}


def read_tfds(name: str, languages: tuple[str, str]) -> Corpus:
    """Reads the folder that holds `dataset_info.json`, whose features are named by language."""
    folder = Path(name).expanduser()
    if not (folder / "dataset_info.json").is_file():
        raise InputError(
            f"data.tfds: {folder} is no prepared data set, as it has no dataset_info.json"
        )
    builder = tfds.builder_from_directory(folder.resolve())
    formats = [builder.info.file_format, *builder.info.alternative_file_formats]
    readable = [kind for kind in formats if kind and kind.value in ("array_record", "parquet")]
    if not readable:
        raise InputError(f"data.tfds: prepare {folder} again with file_format='array_record'")
    for kind, needed, present in (
        ("language", languages, builder.info.features),
        ("split", _SPLITS.values(), builder.info.splits),
    ):
        if missing := [key for key in needed if key not in present]:
            only = ", ".join(present.keys())
            raise InputError(f"data.tfds: {folder} has no {kind} {missing[0]!r}, only {only}")
    splits = {}
    for ours, theirs in _SPLITS.items():
        examples = list(builder.as_data_source(split=theirs, file_format=readable[0]))
        source, target = ([_text(example[key]) for example in examples] for key in languages)
        splits[ours] = Split(source, target)
    return Corpus(splits)


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else value
