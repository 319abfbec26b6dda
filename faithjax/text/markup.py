"""The sentences in the markup of IWSLT and of the NAACL 2003 shared task."""

import html
import re
from collections.abc import Iterator
from pathlib import PurePath

from faithjax.errors import InputError
from faithjax.text.reading import MAX_LINE_BYTES, LineFile

_XML = re.compile(r"<\?xml\s|<(mteval|srcset|refset|tstset)[\s>]")
_SEGMENT_TAG = re.compile(r"(<seg(?:\s[^<>]*)?>|</seg\s*>)")
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_NUMBERED = re.compile(r"""<s snum=["']?([0-9]{1,9})["']?>(.*)</s>""", re.DOTALL)
_TALK_START = re.compile(r"<url>.*</url>$|<doc docid=")
_ABOUT_TALK = re.compile(
    r"</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)[\s>/]"
)
_TRANSCRIPT = re.compile(r"</?transcript>")


def without_markup(file: LineFile) -> LineFile:
    """The file itself, unless its first line shows one of the formats."""
    first = file.first()
    if _XML.match(first):
        return LineFile.of(file.name, _segments(file))
    if first.startswith("<s snum="):
        return LineFile.of(file.name, _numbered(file))
    if _TALK_START.match(first) or PurePath(file.name).name.startswith("train.tags."):
        return LineFile.of(file.name, _talks(file))
    return file


def _segments(file: LineFile) -> Iterator[str]:
    """Published files are often not well-formed, so this looks only for the `seg` elements."""
    inside, count, opened = None, 0, 0
    for number, line in enumerate(file, 1):
        if inside is None and "<!ENTITY" in line:
            raise InputError(f"{file.name}, line {number}: declared entities are not read")
        for index, part in enumerate(_SEGMENT_TAG.split(line + " ")):
            if index % 2 == 0:
                inside = None if inside is None else inside + part
            elif part.startswith("</") == (inside is None):
                raise InputError(f"{file.name}, line {number}: <seg> and </seg> do not pair up")
            elif inside is None and not part.endswith("/>"):
                inside, opened = "", number
            else:
                yield _ENTITY.sub(lambda match: html.unescape(match[0]), inside or "").strip()
                inside, count = None, count + 1
        if inside and len(inside) > MAX_LINE_BYTES:
            break
    if inside is not None:
        raise InputError(f"{file.name}, line {opened}: this <seg> is not closed")
    if not count:
        raise InputError(f"{file.name} is XML with no <seg> element; give one sentence a line")


def _numbered(file: LineFile) -> Iterator[str]:
    previous = None
    for number, line in enumerate(map(str.strip, file), 1):
        if not line:
            continue
        if not (match := _NUMBERED.fullmatch(line)):
            raise InputError(f"{file.name}, line {number}: not of the form <s snum=1> … </s>")
        if previous is not None and int(match[1]) != previous + 1:
            raise InputError(f"{file.name}, line {number}: sentence {match[1]} follows {previous}")
        previous = int(match[1])
        yield match[2].strip()


def _talks(file: LineFile) -> Iterator[str]:
    for line in map(str.strip, file):
        if not (_ABOUT_TALK.match(line) or _TRANSCRIPT.fullmatch(line)):
            yield _TRANSCRIPT.sub("", line).strip()
