"""Streaming the units of a TMX or XLIFF file, with the bytes at which each element lies."""

import codecs
import dataclasses
import itertools
import re
import tempfile
import weakref
from collections.abc import Iterator
from typing import Self
from xml.parsers import expat

from faithjax.errors import InputError
from faithjax.formats.lines import decode_blocks, marked_encoding
from faithjax.storage.files import MAX_NESTING

MEMORIES = ("tmx", "xliff")

_UNITS = ("tu", "trans-unit", "unit")
_DECLARED = re.compile(rb"""<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_UNMARKED_UTF16 = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_TAG = re.compile(rb"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_INHERITED = ("srclang", "srcLang", "trgLang", "source-language", "target-language", "translate")
_BLOCK_BYTES = 1 << 16


@dataclasses.dataclass(slots=True)
class Element:
    """`start` is the byte at which its start tag begins, and `end` that of its end tag.

    The name has no prefix. Only an element of a foreign namespace keeps that in its name.
    """

    name: str
    attributes: dict[str, str]
    line: int
    start: int
    end: int = 0
    content: list[Self | str] = dataclasses.field(default_factory=list)

    def children(self, *names: str) -> list[Self]:
        return [
            c for c in self.content if not isinstance(c, str) and (c.name in names or not names)
        ]

    def child(self, name: str) -> Self | None:
        return next(iter(self.children(name)), None)

    def descendants(self) -> Iterator[Self]:
        for child in self.children():
            yield child
            yield from child.descendants()


class XmlFile:
    """A temporary copy in UTF-8, since expat reads no other encoding of several bytes.

    Attributes:
        kind: The root element's name, once a unit has been read.
    """

    def __init__(self, name: str, blocks: Iterator[bytes], encoding: str) -> None:
        first = next(blocks, b"")
        self._mark, marked = marked_encoding(first)
        declared = (found := _DECLARED.match(first)) and found[1].decode()
        if declared and declared.lower().startswith("utf-16"):  # Saved again, it is not any more.
            declared = None
        self._encoding = marked or _UNMARKED_UTF16.get(first[:2]) or declared or encoding
        self.name, self.kind = name, ""
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._copy.close)
        texts = decode_blocks(itertools.chain([first], blocks), name, self._encoding)
        self._copy.writelines(text.encode(errors="replace") for text in texts)
        self._size = self._copy.tell()

    def tags(self, element: Element) -> tuple[str, str, str]:
        """An element's start tag, content and end tag, as they are written."""
        body = self._read(element.start, element.end)  # An empty element ends after its one tag.
        split = tag.end() if (tag := _TAG.match(body)) else len(body)
        if body[:split].endswith(b"/>"):
            return body.decode(), "", ""
        closing = self._read(element.end, element.end + 1024).partition(b">")[0] + b">"
        return body[:split].decode(), body[split:].decode(), closing.decode()

    def rewritten(self, contents: Iterator[tuple[Element, str]]) -> Iterator[bytes]:
        """The file in its own encoding, with new content in elements that come in its order."""
        return self._edited(
            (element.start + len(self.tags(element)[0].encode()), element.end, content)
            for element, content in contents
        )

    def without(self, elements: Iterator[Element]) -> Iterator[bytes]:
        """The same without these elements, and without the white space before each."""

        def edit(element: Element) -> tuple[int, int, str]:
            before = self._read(max(element.start - 1024, 0), element.start)
            end = element.end + len(self.tags(element)[2].encode())
            return element.start - len(before) + len(before.rstrip()), end, ""

        return self._edited(map(edit, elements))

    def _edited(self, edits: Iterator[tuple[int, int, str]]) -> Iterator[bytes]:
        def blocks() -> Iterator[bytes]:
            done = 0
            for start, end, text in edits:
                yield from self._blocks(done, start)
                yield text.encode()
                done = end
            yield from self._blocks(done, self._size)

        yield self._mark
        yield from codecs.iterencode(codecs.iterdecode(blocks(), "utf-8"), self._encoding)

    def units(self) -> Iterator[Element]:
        """Each unit, with the languages and the `translate` of the elements around it."""
        parser = expat.ParserCreate("utf-8", namespace_separator=" ")
        parser.buffer_text = True
        inside, done, around = list[Element](), list[Element](), [dict[str, str]()]
        namespace = None

        def start(qualified: str, attributes: dict[str, str]) -> None:
            nonlocal namespace
            space, _, name = qualified.rpartition(" ")
            if namespace is None:
                namespace, self.kind = space, name
                if name not in MEMORIES:
                    raise ValueError(f"it is XML of the kind <{name[:40]}>, and no TMX or XLIFF")
            if len(inside) + len(around) > MAX_NESTING:
                raise ValueError(f"it is nested over the limit of {MAX_NESTING} levels")
            name = name if space in (namespace, "") else qualified
            attributes = {key.rpartition(" ")[2]: value for key, value in attributes.items()}
            element = Element(name, attributes, parser.CurrentLineNumber, parser.CurrentByteIndex)
            if inside:
                inside[-1].content.append(element)
                inside.append(element)
            elif name in _UNITS:
                element.attributes = around[-1] | attributes
                inside.append(element)
            else:
                stated = {key: attributes[key] for key in _INHERITED if key in attributes}
                if name == "header":  # That of TMX speaks for the body beside it.
                    around[-1] |= stated
                around.append(around[-1] | stated)

        def end(_: str) -> None:
            if not inside:
                around.pop()
                return
            element = inside.pop()
            element.end = parser.CurrentByteIndex
            if not inside:
                done.append(element)

        def text(characters: str) -> None:
            if inside:
                inside[-1].content.append(characters)

        def refuse(name: str, *_: object) -> None:
            raise ValueError(f"the entity &{name[:40]}; is not read; write its characters")

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
        for block in itertools.chain(self._blocks(0, self._size), [b""]):
            try:
                parser.Parse(block, not block)
            except expat.ExpatError as error:
                raise InputError(f"{self.name} is not well-formed XML: {error}") from error
            except ValueError as error:
                line = parser.CurrentLineNumber
                raise InputError(f"{self.name}, line {line}: {error}") from error
            yield from done
            done.clear()

    def _read(self, start: int, end: int) -> bytes:
        self._copy.seek(start)
        return self._copy.read(end - start)

    def _blocks(self, start: int, end: int) -> Iterator[bytes]:
        starts = range(start, end, _BLOCK_BYTES)
        return (self._read(at, min(at + _BLOCK_BYTES, end)) for at in starts)
