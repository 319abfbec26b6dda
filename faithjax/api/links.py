"""Scoring links, which needs no model."""

from collections.abc import Collection, Sequence

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import Link, format_links
from faithjax.files import PathLike
from faithjax.text.reference_links import ReferenceLinks


def aer(
    links: Sequence[Collection[Link]],
    gold: PathLike,
    *,
    gold_base: int | None = None,
    swap_gold: bool = False,
) -> dict[str, float]:
    """The `aer`, `precision` and `recall` of each sentence's links, from 0 to 1.

    Args:
        links: (source word, target word) pairs counted from 0, as `TextModel.align` gives them.
        gold: A file with a line for each sentence: `i-j` is a sure link and `ipj` a possible one.
        gold_base: What its links count from, 0 or 1. Needed unless one of them names word 0.
        swap_gold: Its links have the target word first.
    """
    reference = ReferenceLinks(gold, gold_base, swap_gold)
    lines = list(map(format_links, links))
    return alignment_error_rate(links, reference.read("the list of links", lines))
