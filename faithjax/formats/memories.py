"""Reading the pairs of TMX and XLIFF 1.2 and 2, and putting tags into their targets."""

import collections
import functools
import html
import itertools
import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.formats import columns
from faithjax.formats.columns import Wanted, check_direction
from faithjax.formats.marks import Document, Item
from faithjax.formats.tables import Rows
from faithjax.formats.tags import CODES, Tag, bare_text, element_tag, item_of, with_marks
from faithjax.formats.xml_units import Element, XmlFile
from faithjax.language.codes import short_code
from faithjax.tokenization.words import SIDES

_SPACES = re.compile("[ \t\r\n]+")
_ESCAPED_TAG = re.compile(r"<(/?)([A-Za-z][\w:-]*+|\d++)(?:\s[^<>]*?)?(/?)>")
_NUMBERED_NAME = re.compile(r"[A-Za-z]+\d+|\d+|br|img")
"""OmegaT writes its tags into the text, as `<f0>`. These count even without a partner."""

_log = logging.getLogger(__name__)


class _Variant(NamedTuple):
    """One text of a segment. Its language and its side are empty if the file does not say."""

    language: str
    side: str
    element: Element | None


class _Segment(NamedTuple):
    """`skip` is why it is passed over, if it is."""

    unit: Element
    variants: list[_Variant]
    skip: str = ""


_LOCKED, _UNTRANSLATED = "not to be translated", "untranslated"


class Memory:
    """A file that is checked as it is opened, and parsed again for each use."""

    def __init__(self, name: str, blocks: Iterator[bytes], encoding: str = "utf-8") -> None:
        self.name, self._file = name, XmlFile(name, blocks, encoding)
        # One segment for each combination of languages tells which sides the file holds.
        self._samples = {
            tuple((v.language, v.side, _has_text(v.element)) for v in segment.variants): segment
            for segment in self._segments()
        }.values()
        self.kind = self._file.kind

    def rows(self, wanted: Wanted) -> tuple[dict[str, int], Rows]:
        """Each role's column, and each segment's texts. A missing text is empty.

        A row has the number of its unit, from 1, and not that of a line.
        """
        labels = self._labels(wanted)
        present = {
            side
            for sample in self._samples
            for side, element in enumerate(self._choose(sample, labels))
            if _has_text(element)
        }
        places = {r: n for r, n in wanted.in_order(range(len(labels))).items() if n in present}
        codes = {*map(short_code, self._languages())}
        is_other_pair = len(codes) > 1 and not {*map(short_code, labels)} <= codes
        lacks_optional = wanted.optional and len(present) < len(labels)
        if wanted.roles[0] not in places or (is_other_pair and lacks_optional):
            raise self._lacking(f"text for {' and '.join(labels)}")
        # One side alone keeps its untranslated segments, to translate them or to match a file.
        has_both = len({*places.values()}) > 1
        skips = (_LOCKED, _UNTRANSLATED) if has_both else (_LOCKED,)

        def rows() -> Rows:
            skipped = collections.Counter[str]()
            units = itertools.groupby(self._segments(), lambda segment: segment.unit.start)
            for number, (_, group) in enumerate(units, 1):
                segments = list(group)
                skipped.update(segment.skip for segment in segments if segment.skip in skips)
                pairs = [self._choose(s, labels) for s in segments if s.skip not in skips]
                stated = segments[0].unit.attributes
                name = stated.get("tuid", stated.get("id", ""))
                codes = self._lone_codes(pairs) if wanted.units and has_both else [""] * len(pairs)
                for elements, lone in zip(pairs, codes, strict=True):
                    yield number, [*map(self._text, elements), *[name, lone] * wanted.units]
            self._report(skipped)

        more = {columns.ID: len(labels), columns.CODES: len(labels) + 1} if wanted.units else {}
        return places | more, rows()

    def without(self, numbers: Collection[int]) -> Iterator[bytes]:
        """The file without the units of these numbers. No other byte changes."""
        units = itertools.groupby(self._segments(), lambda segment: segment.unit.start)
        return self._file.without(
            next(segments).unit for n, (_, segments) in enumerate(units, 1) if n in numbers
        )

    def document(self, wanted: Wanted) -> Document:
        """The pairs whose target has text but lacks the source's tags. No other byte changes."""
        labels, skipped, pairs = self._labels(wanted), collections.Counter[str](), 0
        for segment, _, target in self._pairs(labels):
            pairs += 1
            if reason := segment.skip or ("tagged already" if self._pieces(target)[1] else ""):
                skipped[reason] += 1
        if not pairs:
            raise self._lacking(f"source in {labels[0]} with a target in {labels[-1]}")
        self._report(skipped)

        def join(outputs: Iterable[str]) -> Iterator[bytes]:
            work = zip(outputs, self._work(labels), strict=True)
            return self._file.rewritten((target, output) for output, (_, target) in work)

        return Document(self.name, lambda: (i for i, _ in self._work(labels)), join, self.kind)

    def _work(self, labels: Sequence[str]) -> Iterator[tuple[Item, Element]]:
        unit, placed = None, set[tuple[str, str]]()
        for segment, source, target in self._pairs(labels):
            if segment.skip or not _has_text(target) or self._pieces(target)[1]:
                continue
            if segment.unit is not unit:  # A tag may have moved to another segment of its unit.
                unit = segment.unit
                holders = [unit, *unit.children("segment", "ignorable")]
                targets = [e for holder in holders for e in holder.children("target")]
                placed = {_identity(e) for t in targets for e in t.descendants() if _identity(e)[1]}
            texts, tags = self._pieces(source, placed)
            if tags:
                written = self._file.tags(target)[1]
                yield (
                    item_of(source.line, functools.partial(with_marks, texts, tags), written),
                    target,
                )

    def _pairs(self, labels: Sequence[str]) -> Iterator[tuple[_Segment, Element, Element]]:
        """In the order of the targets in the file. XLIFF's source is never written to."""
        for _, segments in itertools.groupby(self._segments(), lambda segment: segment.unit.start):
            pairs = []
            for segment in segments:
                source, target, *_ = *self._choose(segment, labels), None
                is_turned = self.kind == "xliff" and target is segment.variants[0].element
                if source and target and source is not target and not is_turned:
                    pairs.append((segment, source, target))
            yield from sorted(pairs, key=lambda pair: pair[2].start)

    def _segments(self) -> Iterator[_Segment]:
        for unit in self._file.units():
            try:
                yield from [_tmx_segment(unit)] if unit.name == "tu" else _xliff_segments(unit)
            except ValueError as error:
                raise InputError(f"{self.name}, line {unit.line}: {error}") from error

    def _labels(self, wanted: Wanted) -> list[str]:
        labels = [label.lower() for label in wanted.columns[:2] or wanted.languages or SIDES]
        try:
            check_direction(wanted.in_order([*map(short_code, labels)]), wanted)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from error
        return labels

    def _choose(self, segment: _Segment, labels: Sequence[str]) -> list[Element | None]:
        """A text is found by its exact code, its side, its language, or as the only one unnamed."""
        variants, chosen = segment.variants, []
        codes = [short_code(variant.language) for variant in variants]
        for label, side in zip(labels, SIDES, strict=False):
            is_rest = any(short_code(other) in codes for other in labels if other != label)
            unnamed = [v for v in variants if not v.language]
            found = (
                [v for v in variants if label in (v.language, v.side)][:1]
                or [v for v in variants if short_code(v.language) == short_code(label)]
                or [v for v in unnamed if is_rest or (not any(codes) and v.side == side)]
            )
            if len(found) > 1:
                raise InputError(
                    f"{self.name}, line {segment.unit.line}: several of "
                    f"{', '.join(v.language for v in variants[:20])} are {label}; "
                    "choose with --columns"
                )
            chosen.append(found[0].element if found else None)
        return chosen

    def _text(self, element: Element | None) -> str:
        return _SPACES.sub(" ", bare_text(*self._pieces(element))[0]).strip() if element else ""

    def _lone_codes(self, pairs: Sequence[Sequence[Element | None]]) -> list[str]:
        """For each segment of a unit, the `ph` and `x` that one side has more of, or nothing.

        Each is given with its side and the word beside it. One may move to another segment.
        """
        found = [[list(self._codes(element)) for element in pair] for pair in pairs]
        if any(not all(map(_has_text, pair)) for pair in pairs):
            return [""] * len(pairs)
        is_even = sum(len(source) - len(target) for source, target in found) == 0
        results = []
        for sides in found:
            side = int(len(sides[1]) > len(sides[0]))
            others = [code for code, *_ in sides[1 - side]]
            lone = sorted(sides[side], key=lambda entry: entry[0] in others)
            lone = [] if is_even else lone[: len(lone) - len(others)]
            results.append(json.dumps([[SIDES[side], *entry] for entry in lone]) if lone else "")
        return results

    def _codes(self, element: Element | None) -> Iterator[tuple[str, int, int]]:
        """Each placeholder as it is written, and the range in `_text` of the word before it."""
        texts, tags = self._pieces(element) if element else ([""], [])
        text, offsets = bare_text(texts, tags)
        for tag, offset in zip(tags, offsets, strict=True):
            if tag.name in ("ph", "x"):
                before = _SPACES.sub(" ", text[:offset]).strip() or "".join(text.split()[:1])
                yield tag.written, before.rfind(" ") + 1, len(before)

    def _pieces(
        self, element: Element, without: Collection[tuple[str, str]] = ()
    ) -> tuple[list[str], list[Tag]]:
        """An element's inline tags, and the texts before, between and after them."""
        parts = list(self._walk(element, without))
        text = "".join(part for part in parts if isinstance(part, str))
        escaped = {(found[1], found[2]) for found in _ESCAPED_TAG.finditer(text)}
        texts, tags = [""], list[Tag]()
        for part in parts:
            for piece in _split_escaped(part, escaped) if isinstance(part, str) else [part]:
                if isinstance(piece, str):
                    texts[-1] += piece
                else:
                    tags.append(piece)
                    texts.append("")
        return texts, tags

    def _walk(self, element: Element, without: Collection[tuple[str, str]]) -> Iterator[str | Tag]:
        for is_text, run in itertools.groupby(element.content, lambda c: isinstance(c, str)):
            if is_text:  # expat may cut a text anywhere, even inside an escaped tag.
                yield "".join(map(str, run))
            for child in (c for c in run if isinstance(c, Element) and not _is_deleted(c)):
                opening, content, closing = self._file.tags(child)
                is_whole, is_kept = child.name in (*CODES, "ph"), _identity(child) not in without
                if is_whole or not closing:
                    written = opening + content + closing
                    yield element_tag(child.name, child.attributes, written) if is_kept else " "
                else:
                    yield from [Tag(child.name, 1, opening)] * is_kept
                    yield from self._walk(child, without)
                    yield from [Tag(child.name, -1, closing)] * is_kept

    def _languages(self) -> list[str]:
        return sorted({v.language for sample in self._samples for v in sample.variants} - {""})

    def _lacking(self, what: str) -> InputError:
        return InputError(
            f"{self.name} has no {what}; its languages are: "
            f"{', '.join(self._languages()[:20]) or 'none'}; choose with --languages or --columns"
        )

    def _report(self, skipped: collections.Counter[str]) -> None:
        if counts := ", ".join(f"{count} {reason}" for reason, count in skipped.items()):
            _log.warning("%s: segments passed over: %s", self.name, counts)


def _tmx_segment(unit: Element) -> _Segment:
    source = short_code(unit.attributes.get("srclang", ""))
    variants = [(_language(variant), variant.child("seg")) for variant in unit.children("tuv")]
    sides = [SIDES[short_code(language) != source] for language, _ in variants]
    counts = collections.Counter(sides)
    return _Segment(
        unit,
        [
            _Variant(language, side if counts[side] == 1 else "", text)
            for (language, text), side in zip(variants, sides, strict=True)
        ],
    )


def _xliff_segments(unit: Element) -> Iterator[_Segment]:
    stated = unit.attributes
    languages = [
        stated.get(new, stated.get(old, "")).lower()
        for new, old in (("srcLang", "source-language"), ("trgLang", "target-language"))
    ]
    for holder in unit.children("segment") if unit.name == "unit" else [unit]:
        wholes = holder.child("source"), holder.child("target")
        state = (wholes[1] or holder).attributes.get("state") or holder.attributes.get("state")
        for texts in _sub_segments(holder, *wholes):
            # XLIFF 2 calls a segment initial until it is confirmed, so only a copy is untranslated.
            is_copy = state == "initial" and _characters(texts[0]) == _characters(texts[1])
            is_new = is_copy or state in ("new", "needs-translation") or not _has_text(texts[1])
            variants = [
                _Variant(language or _language(whole), side, text)
                for language, whole, side, text in zip(languages, wholes, SIDES, texts, strict=True)
            ]
            is_locked = stated.get("translate") == "no"
            yield _Segment(unit, variants, _LOCKED if is_locked else _UNTRANSLATED * is_new)


def _sub_segments(
    unit: Element, source: Element | None, target: Element | None
) -> list[tuple[Element | None, Element | None]]:
    """XLIFF 1.2 may divide a unit. Segments pair up by their `mid`, or without one in order."""
    sources, targets = (
        [e for e in whole.descendants() if e.attributes.get("mtype") == "seg"] if whole else []
        for whole in (unit.child("seg-source") or source, target)
    )
    if not sources or (not targets and _has_text(target)):
        return [(source, target)]
    by_mid = {segment.attributes.get("mid"): segment for segment in targets}
    mids = [segment.attributes.get("mid") for segment in sources]
    if not targets or (
        len(by_mid) == len(targets) and None not in by_mid and by_mid.keys() <= {*mids}
    ):
        return [(segment, by_mid.get(mid)) for segment, mid in zip(sources, mids, strict=True)]
    if len(sources) != len(targets):
        raise ValueError(
            f"its source has {len(sources)} segments and its target {len(targets)}; "
            "give those that belong together the same mid"
        )
    return list(zip(sources, targets, strict=True))


def _split_escaped(text: str, present: Collection[tuple[str, str]]) -> Iterator[str | Tag]:
    """Finds tags that are written as `&lt;b&gt;`. `<Enter>`, which never ends, is text."""
    done = 0
    for found in _ESCAPED_TAG.finditer(text):
        closes, name, is_empty = found.groups()
        has_partner = ("" if closes else "/", name) in present
        if is_empty or has_partner or _NUMBERED_NAME.fullmatch(name):
            step = -1 if closes else int(has_partner and not is_empty)
            yield text[done : found.start()]
            yield Tag(name, step, html.escape(found[0], quote=False), f"escaped {name}")
            done = found.end()
    yield text[done:]


def _is_deleted(element: Element) -> bool:
    """A tracked deletion, as Trados and memoQ mark it."""
    kind = element.attributes.get("mtype", "")
    return kind.endswith("-deleted") or element.attributes.get("tctype") == "del"


def _characters(element: Element | None) -> str:
    parts = element.content if element else ()
    return "".join(part if isinstance(part, str) else _characters(part) for part in parts)


def _has_text(element: Element | None) -> bool:
    return bool(_characters(element).strip())


def _identity(element: Element) -> tuple[str, str]:
    return element.name, element.attributes.get("id") or element.attributes.get("startRef", "")


def _language(element: Element | None) -> str:
    return element.attributes.get("lang", "").lower() if element else ""
