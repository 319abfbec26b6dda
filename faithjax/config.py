"""The default config, and loading a config file with overrides."""

import ast
import difflib
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, config_dict

from faithjax.errors import InputError
from faithjax.options import ScoreOptions, StressSettings
from faithjax.storage.files import local_path

_PACKAGE = Path(__file__).parent
_BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel has the configs inside the package, and a checkout beside it."""

DEMO = str(_BUNDLED / "demo.py")


def default_config() -> ConfigDict:
    """Every key with its default, which is the paper's where it has one. See docs/configs.md.

    The config is locked, so a misspelt key is an error.

    >>> config = faithjax.default_config()
    >>> config.model.width = 256
    >>> config.model.architecture
    'lstm'
    """
    regime = {
        "epochs": 20.0,
        "steps": 0,
        "learning_rate": 0.001,
        "warmup_steps": 0,
        "decay_share": 0.0,
        "batch_tokens": 1536,
        "buckets": 6,
        "gradient_clip": 5.0,
        "checkpoints": 20,
        "saliency": False,
        "accumulate": 1,
        "save_minutes": 10.0,
    }
    config = ConfigDict(
        {
            "seed": 0,
            "precision": "float32",
            "init": "",
            "shard": False,
            "pretrained": {
                "languages": "",
                "revision": "",
                "prefix": config_dict.placeholder(str),
                "prompt": config_dict.placeholder(str),
                "tokenizer": "",
            },
            "runs": ("baseline", "all", "guarded"),
            "bleu_margin": 0.5,
            "data": {
                "dir": "",
                "format": "auto",
                "columns": "",
                "tfds": "",
                "mirror": "",
                "archive": "",
                "more_tests": (),
                "synthetic_pairs": 0,
                "source": "",
                "target": "",
                "encoding": "utf-8",
                "tokenized": False,
                "max_words": 50,
                "gold_base": config_dict.placeholder(int),
                "gold_first": "",
            },
            "text": {
                "splitter": "unicode",
                "vocabulary": "words",
                "vocab_size": 50_000,
                "min_count": 1,
                "lowercase": False,
                "function_words": "",
                "tags": "",
            },
            "model": {
                "architecture": "lstm",
                "width": 500,
                "encoder_layers": 2,
                "decoder_layers": 2,
                "bidirectional": True,
                "input_feeding": False,
                "source_scale": 2.0,
                "blank_start": False,
                "word_values": 0.0,
                "heads": 4,
                "feed_forward": 1024,
                "key_heads": 0,
                "window": 0,
                "pre_norm": True,
                "kernel": 3,
                "tied_output": False,
                "source_end_token": False,
                "dropout": 0.3,
                "pointer": False,
            },
            "pointer": {"width": 0, "bound": 2.0, "forecasts": False},
            "train": {**regime, "objective": "baseline", "patience": 3},
            "finetune": {**regime, "epochs": 3.0, "checkpoints": 6},
            "loss": {
                "weight": 1.0,
                "clip": 2.5,
                "renormalize": True,
                "exempt_function_words": False,
                "exempt_stops": config_dict.placeholder(bool),
                "rivals": config_dict.placeholder(float),
                "heads": "all",
            },
            "stress": {
                **StressSettings.defaults("k", "renormalize", "beam"),
                "valid_sentences": 0,
                "test_sentences": StressSettings.sentences,
                **StressSettings.defaults("unseen", "heads", "by_head", "positions"),
            },
            "align": {
                "methods": (
                    "attention",
                    "smoothed_attention",
                    "li",
                    "li_smoothgrad",
                    "saliency",
                    "smoothgrad",
                ),
                **ScoreOptions.defaults("samples", "sigma"),
                "noise": "",
                "calibrate": True,
            },
        }
    )
    return config.lock()


def load_config(name: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """Runs `get_config` of `file.py` or `file.py:variant`, and applies `{"a.b": "value"}`.

    `configs/NAME.py` also finds the configs that come with the package.
    """
    stem, suffix, variant = name.partition(".py:")
    path = _find(local_path(f"{stem}.py" if suffix else name))
    try:
        loaded = runpy.run_path(str(path))["get_config"](*([variant] if variant else []))
        settings = dict(flatten(loaded.to_dict()))
    except Exception as error:  # The file is the user's code, and may raise anything.
        reason = str(error) if isinstance(error, ValueError) else repr(error)
        raise InputError(f"{name}: {' '.join(reason.split())}") from error
    config = default_config()
    for key, value in settings.items():
        assign(config, key, value)
    for key, text in (overrides or {}).items():
        assign(config, key, _parse(text, _type_of(config, key), key))
    return config


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields `("a.b", value)` for each setting."""
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _find(path: Path) -> Path:
    bundled = [_BUNDLED / path.name] if path.parent == Path("configs") else []
    for candidate in (path, *bundled):
        if candidate.is_file():
            return candidate
    raise InputError(f"the config file {path} does not exist")


def _type_of(config: ConfigDict, key: str) -> type:
    known = dict(flatten(config.to_dict()))
    if key not in known:
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise InputError(f"unknown config key {key}{hint}")
    section, name = _locate(config, key)
    return section.get_type(name)


def _locate(config: ConfigDict, key: str) -> tuple[Any, str]:
    section, _, name = key.rpartition(".")
    return config[section] if section else config, name


def assign(config: ConfigDict, key: str, value: Any) -> None:
    """Sets `a.b`, with an error that names the key."""
    kind = _type_of(config, key)
    section, name = _locate(config, key)
    try:
        section[name] = tuple(value) if isinstance(value, list) else value
    except TypeError as error:
        raise InputError(f"the config key {key} takes {kind.__name__}, not {value!r}") from error


def _parse(text: str, kind: type, key: str) -> Any:
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
        if kind is tuple and text.startswith(("(", "[")):
            return ast.literal_eval(text)
        if kind is tuple:
            return tuple(filter(None, map(str.strip, text.split(","))))
        return kind(text)
    except (KeyError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"the config key {key} takes {kind.__name__}, not {text!r}") from error
