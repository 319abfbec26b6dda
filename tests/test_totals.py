import numpy as np
import pytest

from faithjax.analysis.totals import METRIC_COLUMNS, ratio_intervals, stress_totals
from faithjax.analysis.translation import bleu
from faithjax.text.words import Splitter


def token(kind, pos, passed):
    tests = {name: {"passed": passed, "drop": 0.5} for name in METRIC_COLUMNS}
    entropy = {"entropy": 1.0, "normalized_entropy": 0.5, "fixed_weight": 0.0}
    return {"class": kind, "pos": pos, "tests": {} if passed is None else tests, **entropy}


def test_tokens_are_pooled_and_untested_ones_counted_apart():
    sentences = [
        [token("content", "NOUN", True)] * 3 + [token("unclassified", None, False)],
        [token("content", "VERB", False)],
        [token("function", "DET", None)],
        [],
    ]
    totals = stress_totals([{"tokens": tokens} for tokens in sentences])
    assert (totals["sentences"], totals["tokens"], totals["untested_tokens"]) == (4, 5, 1)
    assert totals["faithfulness"]["overall"]["all"] == 3 / 5
    assert totals["faithfulness"]["content"]["all"] == 3 / 4
    assert totals["faithfulness"]["function"] == {}
    assert {tag: shares["all"] for tag, shares in totals["pos"].items()} == {"NOUN": 1, "VERB": 0}
    assert totals["entropy"] == {"mean": 1.0, "normalized": 0.5}


def test_intervals_treat_a_sentence_as_one_draw():
    """With 400 sentences that pass or fail whole, the normal interval is 0.5 ± 0.049."""
    hits = np.repeat([[0.0], [10.0]], 200, axis=0)
    np.testing.assert_allclose(ratio_intervals(hits, np.full(400, 10.0), 0), [[0.451, 0.549]], 0.02)


def test_bleu_follows_the_models_case_and_ignores_escapes():
    def score(lowercase):
        splitter = Splitter("en", tokenized=True, lowercase=lowercase)
        return bleu(["it 's a dog here"], ["It &apos;s a dog here"], splitter)

    assert score(True)["bleu"] == pytest.approx(100)
    assert score(False)["bleu"] == pytest.approx(100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert "case:lc" in score(True)["bleu_signature"]
