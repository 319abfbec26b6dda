"""Alignment error rate (Och and Ney, 2003)."""

from collections.abc import Collection, Sequence

from faithjax.alignment.formats import Gold, Link


def alignment_error_rate(
    links: Sequence[Collection[Link]], gold: Sequence[Gold]
) -> dict[str, float]:
    """AER = 1 - (|A∩S| + |A∩P|) / (|A| + |S|), with the counts summed over the corpus.

    Precision is |A∩P| / |A| and recall is |A∩S| / |S|. A ratio with nothing below the line is 0.
    """
    proposed = sure = hit_sure = hit_possible = 0
    for sentence, reference in zip(links, gold, strict=True):
        proposed += len(set(sentence))
        sure += len(reference.sure)
        hit_sure += len(reference.sure.intersection(sentence))
        hit_possible += len(reference.possible.intersection(sentence))
    return {
        "aer": 1 - (hit_sure + hit_possible) / max(proposed + sure, 1),
        "precision": hit_possible / max(proposed, 1),
        "recall": hit_sure / max(sure, 1),
    }
