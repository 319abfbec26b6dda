"""Which columns of a table, or keys of an object, hold the source, the target and the reference."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import regex

from faithjax.errors import InputError
from faithjax.language.codes import named_language, short_code

Languages: TypeAlias = Sequence[str] | None
_T = TypeVar("_T")

ID, PLACE, CODES = "id", "place", "codes"
"""Further roles, for a file whose `units` are wanted: a pair's name, where it lies, and as JSON
the inline placeholders of TMX or XLIFF that only one of its sides has."""

ADVICE = "choose by name or number with --columns, as in --columns=1,2 (in a config, data.columns)"

# In a name of several words the first kind listed wins, so `reference text` is a reference.
_KINDS = {
    "source": "sources?|src|input|original",
    "reference": "references?|refs?|gold|human",
    "machine": "n?mt|machine|hypothes[ie]s|hyps?|predictions?|preds?|candidate",
    "target": "targets?|tgt|trg|output|translations?|translated",
    "text": "texts?|sentences?|sent|segment|seg|string|line|content",
}
# A role takes the first tier that has a column. Beside `text`, a `source` may well be a site.
_TIERS = {
    "source": ("exact", "language", "source text"),
    "target": ("machine", "exact", "language", "target", "reference text"),
    "reference": ("reference", "exact", "language", "target", "text"),
}
_NO_TEXT = re.compile(
    "ids?|idx|index|key|no|nr|num|number|row|unnamed|lang|language|lp|label|score|notes?|"
    "comments?|domain|date|url|file|status|system|model"
)
_ID = re.compile(r"(?:.*[ _.-])?(?:id|key)|(?:tu|uu|gu|unit|seg|segment|string)id|idx|index|#|")
"""The empty name is that of the index which pandas writes."""
_WORD = regex.compile(r"\p{Lu}?[\p{L}\p{M}--\p{Lu}]+|\p{Lu}+", regex.V1)


class Wanted(NamedTuple):
    """The roles that a file must fill, those that it may, and the user's `--columns` for them."""

    languages: Languages = None
    roles: tuple[str, ...] = ("source",)
    optional: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    units: bool = False

    @property
    def codes(self) -> tuple[str, ...]:
        return tuple(map(short_code, self.languages or ()))

    def in_order(self, columns: Sequence[_T]) -> dict[str, _T]:
        """Deals out columns that are listed as source, target, reference. Roles may stay empty."""
        found, rest = dict[str, _T](), columns[1:] or columns
        if "source" in self.roles:
            found, rest = {"source": columns[0]}, columns[1:]
        for role in (*self.roles, *self.optional) if rest else ():
            column = rest[-1] if role == "reference" else rest[0]
            if role != "source" and (role in self.roles or column not in found.values()):
                found[role] = column
        return found


class Heading(NamedTuple):
    """What a column's name says. The kind is one of `_KINDS`, `other` for no text, or unknown."""

    kind: str | None = None
    language: str | None = None


def parse_columns(text: str | None) -> tuple[str, ...]:
    columns = tuple(name.strip() for name in text.split(",")) if text else ()
    if len(columns) > 3 or not all(columns) or len(set(columns)) < len(columns):
        raise InputError(
            f"--columns takes up to three names or numbers, such as de,en or 2,3, not {text!r}"
        )
    return columns


def read_heading(name: str, wanted: Wanted) -> Heading:
    """Understands `de`, `de-AT`, `Deutsch`, `source_text`, `English sentence` and `id`."""
    name = name.strip()
    if name in (wanted.languages or ()):
        return Heading("text", short_code(name))
    if len(name) > 40 or (name.endswith((".", "!", "?")) and name.lower() != "no."):
        return Heading()
    words = [word.casefold() for word in _WORD.findall(name)]
    kinds = [kind for kind, names in _KINDS.items() if any(re.fullmatch(names, w) for w in words)]
    rest = [word for word in words if not re.fullmatch("|".join(_KINDS.values()), word)]
    if not rest:
        return Heading(kinds[0] if kinds else "other" if name in "#" else None)
    if len(rest) <= 2 and _NO_TEXT.fullmatch(rest[-1]) and rest[-1] not in wanted.codes:
        return Heading("other")  # `id` and `no` are also the codes of languages.
    spellings = [" ".join(rest), "-".join(rest), *rest[:1] * ("(" in name)]
    language = next(filter(None, (named_language(s, wanted.codes) for s in spellings)), None)
    return Heading([*kinds, "text"][0], language) if language else Heading()


def id_column(names: Sequence[str], taken: Collection[int]) -> dict[str, int]:
    """The column that names the rows, as the role `id`: `id`, or else the first such as `key`."""
    free = {n: name.strip().lower() for n, name in enumerate(names) if n not in taken}
    fitting = sorted((name != "id", not name, n) for n, name in free.items() if _ID.fullmatch(name))
    return {ID: fitting[0][-1]} if fitting else {}


def names_both_sides(names: Sequence[str], wanted: Wanted) -> bool:
    headings = [read_heading(name, wanted) for name in names]
    kinds, languages = {h.kind for h in headings}, {h.language for h in headings}
    by_role = "source" in kinds and bool(kinds & {"target", "machine", "reference"})
    return by_role or bool(wanted.codes and languages >= {*wanted.codes})


def given_columns(names: Sequence[str], wanted: Wanted) -> dict[str, int] | None:
    """Where the user's columns are, if all are there. A name goes before a number."""
    given = wanted.in_order(wanted.columns)
    exact, numbers = [name.strip() for name in names], [str(n + 1) for n in range(len(names))]
    for labels, fold in ((exact, str), ([*map(str.lower, exact)], str.lower), (numbers, str)):
        if all(labels.count(fold(column)) == 1 for column in given.values()):
            return {role: labels.index(fold(column)) for role, column in given.items()}
    return None


def check_direction(languages: dict[str, str | None], wanted: Wanted) -> None:
    """Refuses `--columns` that give a role the language of the other side."""
    codes = wanted.codes if len({*wanted.codes}) == 2 else ()
    if codes and any(code == codes[role == "source"] for role, code in languages.items()):
        raise ValueError(
            f"--columns={','.join(wanted.columns)} is in the order {codes[1]}-{codes[0]}, but the "
            f"languages are {codes[0]}-{codes[1]}; turn --columns or --languages round"
        )


def named_columns(names: Sequence[str], usable: Sequence[int], wanted: Wanted) -> dict[str, int]:
    """Each role's column among the usable ones. Raises `ValueError` if none or several fit."""
    free = {n: h for n in usable if (h := read_heading(names[n], wanted)).kind != "other"}
    if [*free.values()] in ([Heading()], [Heading("text")], [Heading("text")] * 2):
        return wanted.in_order([*free])
    found: dict[str, int] = {}
    for role in (*wanted.roles, *wanted.optional):
        language = (wanted.languages or ("", ""))[role != "source"]
        kinds = {n: _kind_for(language, heading) for n, heading in free.items()}
        kinds |= {n: "exact" for n in free if language and names[n].strip() == language}
        tiers = [
            [n for n in kinds if kinds[n] in tier.split()]
            for tier in _TIERS.get(role, _TIERS["target"])
        ]
        fitting = next(filter(None, tiers), [])
        if [names[n].strip() for n in fitting] == ["mt"]:  # Beside languages it may be Maltese.
            fitting += tiers[1] + tiers[2]
        if len(fitting) > 1:
            raise ValueError(f"{listed([names[n] for n in fitting])} could each be the {role}")
        if fitting:
            del free[found.setdefault(role, fitting[0])]
        elif role in wanted.roles or (len(found) == 1 and Heading() in free.values()):
            raise ValueError(f"it has {listed(names)}, and no header names {language or role}")
    return found


def _kind_for(language: str, heading: Heading) -> str | None:
    """A column's kind for a role in this language. One in another language fits no role."""
    if not (language and heading.language):
        return None if heading.language and heading.kind == "text" else heading.kind
    kind = heading.kind if heading.kind in ("machine", "reference") else "language"
    return kind if heading.language == short_code(language) else None


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name.strip()[:30]) for name in names[:8])
    return f"{shown or 'nothing'}{', …' * (len(names) > 8)}"
