"""Telling a pretrained model which languages to translate between."""

import difflib
from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeAlias

import pycountry

from faithjax.errors import DirectionError, InputError
from faithjax.files import Json

Languages: TypeAlias = str | tuple[str, str] | None
"""`en-de`, or the two codes, if the user named any."""

_MAIN_VARIETIES = {
    **{"arb": "ar", "azj": "az", "cmn": "zh", "khk": "mn", "lvs": "lv", "npi": "ne", "als": "sq"},
    **{"pbt": "ps", "pes": "fa", "plt": "mg", "swh": "sw", "uzn": "uz", "ydd": "yi", "zsm": "ms"},
}
"""Models tag the standard variety of these languages, whose two letters name the whole group."""


class Task(NamedTuple):
    """What the tokenisers need in order to ask for a translation.

    Attributes:
        languages: The source's and the target's code.
        prefix: Text before the source.
        source_tag: A token before the source.
        target_tag: A token that the output starts with.
    """

    languages: tuple[str, str]
    prefix: str = ""
    source_tag: str | None = None
    target_tag: str | None = None


def parse_languages(text: str | tuple[str, str]) -> tuple[str, str]:
    if not isinstance(text, str):
        return text
    source, _, target = text.partition("-")
    if not source or not target or "-" in target:
        raise InputError(f"give the languages as source-target, such as en-de, not {text!r}")
    return source, target


def short_code(code: str) -> str:
    """`de` for `deu` or `deu_Latn`. A language without two letters keeps its three."""
    base = code.partition("_")[0]
    return getattr(
        pycountry.languages.get(alpha_3=base), "alpha_2", _MAIN_VARIETIES.get(base, base)
    )


def short_codes(codes: Iterable[str]) -> list[str]:
    return list(map(short_code, codes))


def t5_task(name: str, config: Json, languages: Languages, prefix: str | None) -> Task:
    known = {
        task.removeprefix("translation_").replace("_to_", "-"): settings["prefix"]
        for task, settings in (config.get("task_specific_params") or {}).items()
        if task.startswith("translation_") and "prefix" in settings
    }
    pair = _required(name, languages, ", ".join(known) or "en-de")
    if prefix is None and (prefix := known.get("-".join(short_codes(pair)))) is None:
        raise DirectionError(
            f"{name} lists no prefix for {'-'.join(pair)} (it has: {', '.join(known) or 'none'}); "
            "give the text that it expects, as in --prefix='translate German to English:' "
            "or --prefix='' (in a config: pretrained.prefix)"
        )
    return Task(pair, prefix)


def marian_task(name: str, tokenizer: Json, tags: Collection[str], languages: Languages) -> Task:
    """A model with several target languages takes the target's tag before the source."""
    own = tokenizer.get("source_lang") or "", tokenizer.get("target_lang") or ""
    if all(own) and not languages and not tags:
        return Task(own)
    pair = _required(name, languages, f"en-{_code(min(tags, default='de'))}")
    for asked, stated in zip(pair, own[:1] if tags else own, strict=False):
        # Longer codes may name groups of languages.
        if len(short_code(stated)) == 2 and short_code(asked) != short_code(stated):
            raise DirectionError(f"{name} translates {'-'.join(own)}, not {'-'.join(pair)}")
    return Task(pair, source_tag=_find_tag(name, pair[1], tags) if tags else None)


def m2m_task(name: str, tags: Collection[str], languages: Languages) -> Task:
    if not tags:
        raise InputError(f"the tokeniser's files of {name} list no language tags")
    pair = _required(name, languages, "en-de")
    source, target = (_find_tag(name, code, tags) for code in pair)
    return Task(pair, source_tag=source, target_tag=target)


def _required(name: str, languages: Languages, example: str) -> tuple[str, str]:
    if not languages:
        raise InputError(f"say what {name} should translate with --languages, such as {example}")
    return parse_languages(languages)


def _code(tag: str) -> str:
    return tag.strip("<>_")


def _find_tag(name: str, code: str, tags: Collection[str]) -> str:
    """The tag with this very code, or else the only one of this language."""
    found = [tag for tag in tags if _code(tag) == code]
    if not found and "_" not in code:
        found = [tag for tag in tags if short_code(_code(tag)) == short_code(code)]
    if len(found) != 1:
        near = (
            map(_code, found)
            if found
            else difflib.get_close_matches(code, [*map(_code, tags)], 5, 0)
        )
        raise InputError(f"{name} has no single tag for {code!r}; try one of {', '.join(near)}")
    return found[0]
