"""Lines of several sentences: splitting, pairing, and results in the offsets of the line."""

import itertools
import re

import numpy as np
import pytest
from helpers import lines_of, write
from hypothesis import given
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.alignment import pairing
from faithjax.formats.tags import parse
from faithjax.language.sentences import join_sentences, sentence_starts
from faithjax.projection.candidates import SPLIT, Line, Linked, LinkedParts
from faithjax.projection.placing import place
from faithjax.storage.files import to_json_line
from faithjax.storage.records import read_records
from faithjax.tokenization.words import link_words

ALIGNER = FILES / "calibration.json"
SOURCES, TARGETS = (
    [line.rstrip(" .") + " ." for line in lines_of(FILES / f"more.{side}")[:5]]
    for side in ("de", "en")
)
pytestmark = pytest.mark.xdist_group("examples")


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", 'He said: "Stop. |Now!" |She left. |Dr. Lee ate 2.5 figs. |See a.com.Then go.'),
        ("en", "1. Open the lid. |2. Close it. |J. K. Rowling did... and left. 42"),
        ("en", "is it so ? |yes , it is . |we agree ."),
        ("de", "Das war im 19. Jahrhundert. |„Komm!“, rief er. |»Nein.« |Er blieb z. B. hier."),
        ("fr", "M. Dupont arrive. |« Oui. |Non. » |Il part !"),
        ("ro", "Dl. Popescu a venit. |El a plecat."),
        ("zho_Hans", "你好。|我很好！|“好。”|他说。"),
        ("xx", "  One 😀 here.   |Two there. "),
    ],
)
def test_sentences(language, text):
    line = text.replace("|", "")
    ends = itertools.pairwise([*sentence_starts(line, language), len(line)])
    assert "|".join(line[start:end] for start, end in ends) == text


@given(st.text('aB .!?"“»)\n。é😀1\u200b', max_size=40))
def test_each_sentence_of_any_text_has_a_letter(line):
    starts = sentence_starts(line, "en")
    assert starts == sorted({0, *starts})
    for start, end in itertools.pairwise([*starts, len(line)]) if starts[1:] else ():
        assert any(map(str.isalpha, line[start:end]))


def test_translations_are_joined_as_their_script_wants():
    assert "".join(join_sentences(["A.", "", "好。", "B.", ""])) == "A. 好。B."


LENGTHS = st.lists(st.integers(3, 200), min_size=1, max_size=4)


@given(LENGTHS, LENGTHS)
def test_the_best_path_is_the_cheapest_of_all(first, second):
    sources, targets = (
        [letter * n for n in side] for letter, side in (("a", first), ("b", second))
    )
    costs, end = pairing._costs(sources, targets, lambda _: True), (len(first), len(second))

    def cheapest(place):
        onward = [cost + cheapest(bead.stop) for bead, cost in costs.items() if bead.start == place]
        return 0 if place == end else min(onward)

    path = pairing.best_path(pairing.candidates(sources, targets, lambda _: True), {})
    assert [(0, 0), *(bead.stop for bead in path)] == [*(bead.start for bead in path), end]
    assert sum(costs[bead] for bead in path) == pytest.approx(cheapest((0, 0)))


@pytest.mark.parametrize(("rows", "columns"), [(1, 300), (300, 2), (150, 100)])
def test_very_unequal_sides_are_paired(rows, columns):
    costs = pairing.candidates(["abc."] * rows, ["xyz."] * columns, lambda _: False)
    assert pairing.best_path(costs, {})[-1].stop == (rows, columns)


@pytest.fixture(scope="module")
def model():
    return faithjax.load(FILES / "models/lstm")


@pytest.mark.parametrize("swap", [False, True])
def test_a_paragraph_has_its_sentences_results_in_its_own_offsets(model, swap, tmp_path):
    sides = (SOURCES, TARGETS)[:: -1 if swap else 1]
    lines = [[*side, "  ".join(side) + " "] for side in sides]
    *alone, record = model.check(*lines, swap=swap, aligner=ALIGNER)
    for side, given_lines in zip(("source", "target"), lines, strict=True):
        text = record[side]["text"]
        assert text == given_lines[-1]
        assert [text[slice(*part[side])] for part in record["sentences"]] == given_lines[:-1]
        assert [text[w["start"] : w["end"]] for w in record[side]["words"]] == text.split()
    links, dense, i, j = [], np.array(record["word_scores"]["aligner"]), 0, 0
    for part in alone:
        links += [(x["source"] + i, x["target"] + j) for x in part["links"]["aligner"]]
        block = np.array(part["word_scores"]["aligner"])
        np.testing.assert_allclose(dense[j:, i:][: len(block), : block.shape[1]], block, atol=1e-3)
        j, i = j + len(block), i + block.shape[1]
    assert [(x["source"], x["target"]) for x in record["links"]["aligner"]] == links
    for key in ("omitted", "hallucinated"):
        expected = [score for part in alone for score in part["check"][key]]
        np.testing.assert_allclose(record["check"][key], expected, atol=1e-3)
    worst = max(part["check"]["omission"] for part in alone)
    assert record["check"]["omission"] == pytest.approx(worst, abs=1e-3)
    assert list(read_records(write(tmp_path / "r", [to_json_line(record)]))) == [record]


def test_a_line_of_2000_words_is_checked_and_a_long_sentence_is_refused(model):
    copies = 2000 // len(" ".join(SOURCES).split()) + 1
    (record,) = model.check(
        [" ".join(SOURCES * copies)], [" ".join(TARGETS * copies)], aligner=ALIGNER
    )
    assert len(record["sentences"]) == 5 * copies
    assert len(record["check"]["omitted"]) > 2000
    assert record["scores"] == {"aligner": []}
    assert record["links"]["aligner"][-1]["source"] > 1990
    for line, cause in (("Hund . " + "Hund " * 600, "512 tokens"), ("Hund . " * 1001, "1,000 sen")):
        with pytest.raises(faithjax.InputError, match=f"the source, line 2: .*{cause}"):
            model.check(["Hund . Hund .", line], ["a", "b"], aligner=ALIGNER)


def test_a_paragraph_with_a_skipped_sentence_or_no_translation():
    model = faithjax.load(FILES / "models/lstm", skip_long=True)
    sources = ["Hund . " + "Hund " * 600 + ".", "der Hund . die Katze ."]
    skipped, lost = model.check(sources, ["dog . cat .", " "], aligner=ALIGNER)
    assert skipped["check"]["flags"] == ["unchecked"]
    assert (lost["check"]["flags"], lost["check"]["omitted"]) == (["omission"], [1] * 6)
    assert lost["target"]["text"] == " "


TAGGED = st.recursive(
    st.sampled_from(["a ", "b. ", "c", "<x/>"]),
    lambda inner: st.lists(inner, max_size=4).map("".join) | inner.map("<b>{}</b>".format),
    max_leaves=12,
)


@given(TAGGED, st.integers(0, 999))
def test_tags_keep_their_tree_however_a_line_is_divided(line, seed):
    tagged, draws, text = parse(line), np.random.default_rng(seed), "p q. r s t. u"
    source, target = (Line(side, link_words(side, SPLIT)) for side in (tagged.text, text))
    sizes = (draws.multinomial(len(side.words), [1 / 3] * 3) for side in (target, source))
    blocks = [draws.random(shape) ** 4 for shape in zip(*sizes, strict=True)]
    places = place(tagged.marks, LinkedParts(source, target, blocks))
    assert parse(tagged.around(text, places)).text == text
    for (a, first), (b, second) in itertools.permutations(
        zip(tagged.marks, places, strict=True), 2
    ):
        one, other = (text[: p.start].rstrip() + "|" for p in (first, second))
        if first.start < first.end and second.start < second.end:
            inner, outer = (set(range(p.start, p.end)) for p in (second, first))
            inner -= {n for n, letter in enumerate(text) if letter == " "}
            if a.order[0] < b.order[0] and b.order[1] < a.order[1]:
                assert inner <= outer
            elif a.order[1] <= b.order[0]:
                assert not inner & outer, (one, other)


def test_a_tag_is_placed_as_in_its_sentence_alone():
    blocks = [np.eye(3)[[1, 0, 2]], np.eye(4)[[2, 0, 1, 3]]]
    parts = [("<b>a</b> b.", "q p."), ("<i>c d</i> e<x/>.", "t r s.")]

    def projected(line, text, pair):
        tagged = parse(line)
        sides = (Line(side, link_words(side, SPLIT)) for side in (tagged.text, text))
        return tagged.around(text, place(tagged.marks, pair(*sides)))

    alone = [projected(*p, lambda *s: Linked(*s, b)) for p, b in zip(parts, blocks, strict=True)]
    whole = projected(*map(" ".join, zip(*parts, strict=True)), lambda *s: LinkedParts(*s, blocks))
    assert whole == " ".join(alone)
    assert whole.startswith("q <b>p</b>. t")


@pytest.fixture(scope="module")
def t5(hub):
    return faithjax.load("google-t5/t5-small", languages="en-de")


ENGLISH = ["The man is sleeping.", "His children play in the garden.", "It is cold today."]
GERMAN = ["Der Mann schläft.", "Seine Kinder spielen im Garten.", "Heute ist es kalt."]


def test_t5_tells_a_lost_sentence_from_a_merged_one(t5):
    merged = "Der Mann schläft, und seine Kinder spielen im Garten. Heute ist es kalt."
    added = f"{GERMAN[0]} Das Hotel war sehr teuer. {GERMAN[1]} {GERMAN[2]}"
    found = t5.check([" ".join(ENGLISH)] * 3, [" ".join(GERMAN[::2]), added, merged])
    assert [record["check"]["flags"] for record in found] == [["omission"], ["hallucination"], []]
    assert found[0]["sentences"][1] == {"source": [21, 53], "target": [18, 18]}
    assert found[0]["check"]["omitted"][4:10] == [1] * 6
    assert found[1]["check"]["hallucinated"][3:8] == [1] * 5
    assert len(found[2]["sentences"]) == 2


def test_t5_projects_within_and_across_sentences(t5):
    source = f"<p>The <a>man</a> is sleeping. His <b>{ENGLISH[1][4:]} {ENGLISH[2]}</b></p>"
    (target,) = t5.project([source], [" ".join(GERMAN)]).targets
    assert target == re.sub(
        "(Der )(Mann)(.*Seine )(.*)", r"<p>\1<a>\2</a>\3<b>\4</b></p>", " ".join(GERMAN)
    )


def test_align_and_translate_split_and_the_studies_do_not(model):
    source, target = " ".join(SOURCES), " ".join(TARGETS)
    *alone, whole = model.translate([*SOURCES, source])
    assert whole == " ".join(alone)
    (checked,) = model.check([source], [target], aligner=ALIGNER)
    (aligned,) = model.align([source], [target], aligner=ALIGNER).records
    assert (aligned["links"], aligned["sentences"]) == (checked["links"], checked["sentences"])
    assert model.align([source], aligner=ALIGNER).records[0]["target"]["text"] == whole
    assert "sentences" not in model.attribute([source], [target], methods=["attention"])[0]
