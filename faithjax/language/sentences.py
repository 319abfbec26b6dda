"""Dividing a line into sentences."""

import regex

from faithjax.language.codes import short_code

_INNER_STOP = regex.compile(r"[\p{Sentence_Terminal}…\n][^\w\p{Sentence_Terminal}…\n]*+\w")
_QUOTE = regex.compile(r"(?<!\w)\p{Quotation_Mark}|\p{Quotation_Mark}(?!\w)")
_AFTER_DETACHED_STOP = regex.compile(r"(?<=(?:\w\w|[^\w\s]) [.?!] +)\p{Ll}")
_GAP = regex.compile(r"(?:[\p{Pe}\p{Pf}\"']|[“‘«](?!\w))*+(?:\s[»”)\]](?!\S))*+(?P<space>\s*+)")
"""What may follow a stop. `“` closes a quotation in German, and opens one in Chinese."""
_ORDINAL_OR_TITLE = regex.compile(r"(?r)(?<![\w.,:/-])(?:\d{1,2}|\p{Lu}\p{Ll}?)\.")
_LETTER = regex.compile(r"\p{L}")


def sentence_starts(line: str, language: str) -> list[int]:
    """The offset at which each sentence begins. The first is 0.

    The boundaries are those of `sentencex`, also inside quotations, less the doubtful ones: a
    boundary that is missed costs little, and a false one leaves a fragment.

    >>> sentence_starts("Er kam am 3. Tag. „Es regnet. Geh!“ Sie ging.", "de")
    [0, 18, 30, 36]
    """
    if not _INNER_STOP.search(line):
        return [0]
    import sentencex

    # The library keeps a quotation whole, however long it is. And it wants a capital after a stop,
    # which tokenised text often lacks.
    plain = _AFTER_DETACHED_STOP.sub("X", _QUOTE.sub(" ", line))
    starts, is_cased = [0], not line.islower()
    for sentence in sentencex.get_sentence_boundaries(short_code(language), plain)[:-1]:
        end = sentence["start_index"] + len(sentence["text"].rstrip())
        gap = _GAP.match(line, end)
        text, start = line[starts[-1] : end], gap.end()
        if not (_LETTER.search(text) and _LETTER.search(line, start)):
            continue
        is_glued = text[-1].isascii() and not gap["space"]
        goes_on = is_cased and line[start].islower() and not text[-2:-1].isspace()
        if not (is_glued or goes_on or _ORDINAL_OR_TITLE.match(text)):
            starts.append(start)
    return starts


def join_sentences(sentences: list[str]) -> list[str]:
    """Each sentence with the space that follows it in a line. A full-width stop needs none."""
    last = max((n for n, sentence in enumerate(sentences) if sentence), default=0)
    return [
        sentence + " " * bool(sentence and n < last and not sentence.endswith((*"。！？」』",)))
        for n, sentence in enumerate(sentences)
    ]
