"""`check` on a tiny model, and both it and `project` on t5-small with its shipped calibration."""

import csv
import random
import re

import numpy as np
import pytest
from helpers import lines_of, write
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from released.cases import FILES
from test_browser import browser, page  # noqa: F401

import faithjax
from benchmarks.corruptions import corrupt
from benchmarks.labelled import auroc
from faithjax.checking.signals import gap_signals
from faithjax.fitted.weights import FOLDER, aligner_path
from faithjax.report.checks import Worst, describe
from faithjax.report.views import grid
from faithjax.storage.records import read_records

ALIGNER = FILES / "calibration.json"
MODEL = f"--model={FILES / 'models/lstm'}", f"--aligner={ALIGNER}"
SOURCES, TARGETS = (lines_of(FILES / f"more.{side}")[:8] for side in ("de", "en"))
SCORES = ("hallucination", "omission", "hallucinated", "omitted")
pytestmark = pytest.mark.xdist_group("examples")


@pytest.fixture(scope="module")
def model():
    return faithjax.load(FILES / "models/lstm")


@pytest.fixture(scope="module")
def records(model):
    return model.check(SOURCES, TARGETS, aligner=ALIGNER)


def test_a_words_log_probability_is_that_of_its_pieces(model, records):
    batch = model.batch(SOURCES, TARGETS)
    features = faithjax.teacher_force(model.model, model.params, batch).features
    logits = np.asarray(model.model.logits(model.params, features), float)
    for record, rows in zip(records, logits, strict=True):
        expected = np.zeros(len(record["target"]["words"]))
        for piece, row in zip(record["target"]["pieces"], rows, strict=False):
            expected[piece["words"]] += row[piece["id"]] - np.log(np.exp(row).sum())
        np.testing.assert_allclose(record["check"]["log_probs"]["target"], expected, 1e-3, 1e-4)


def test_the_links_are_those_of_align(model, records):
    aligned = model.align(SOURCES, TARGETS, aligner=ALIGNER).records
    assert [result["links"] for result in records] == [result["links"] for result in aligned]


def test_a_lines_scores_do_not_depend_on_the_others(model, records):
    others = model.check([SOURCES[2], *["der Hund"] * 7], [TARGETS[2], *["a"] * 7], aligner=ALIGNER)
    for key in SCORES:
        np.testing.assert_allclose(others[0]["check"][key], records[2]["check"][key], 1e-3)


def test_swapped_sides_change_their_keys(model, records):
    for forward, turned in zip(
        records, model.check(TARGETS, SOURCES, swap=True, aligner=ALIGNER), strict=True
    ):
        assert turned["source"] == forward["target"]
        np.testing.assert_allclose(
            grid(turned, "aligner").scores, grid(forward, "aligner").scores.T
        )
        assert turned["check"]["omitted"] == forward["check"]["hallucinated"]
        assert turned["check"]["hallucinated"] == forward["check"]["omitted"]
        assert turned["check"]["log_probs"] == {"source": forward["check"]["log_probs"]["target"]}


@pytest.mark.parametrize("swap", [False, True])
def test_empty_and_overlong_lines(swap):
    model = faithjax.load(FILES / "models/lstm", skip_long=True)
    found = model.check(["a b", "", "", "a " * 600], ["", "c", "", "c"], swap=swap, aligner=ALIGNER)
    assert [[record["check"][key] for key in (*SCORES, "flags")] for record in found] == [
        [0, 1, [], [1, 1], ["omission"]],
        [1, 0, [1], [], ["hallucination"]],
        [0, 0, [], [], []],
        [0, 0, [0], [0] * 600, ["unchecked"]],
    ]


@pytest.mark.parametrize(("name", "separator"), [("o.csv", ","), ("o.TSV", "\t")])
def test_the_commands_outputs(name, separator, cli, tmp_path):
    sources, targets = [*SOURCES[:7], "=1+1,\t\x1b[2J"], [*TARGETS[:7], ""]
    files = {"source": write(tmp_path / "s", sources), "target": write(tmp_path / "t", targets)}
    files |= {flag: tmp_path / flag for flag in ("records", "kept_source", "kept_target")}
    flags = [f"--{flag}={path}" for flag, path in (files | {"output": tmp_path / name}).items()]
    status, output, _ = cli("check", *MODEL, *flags, "--threshold=0.99999", "--worst=1")
    records = list(read_records(files["records"]))
    kept = [
        n
        for n, checked in enumerate(records)
        if max(checked["check"][k] for k in SCORES[:2]) <= 0.99999 and not checked["check"]["marks"]
    ]
    assert status == 0
    assert 0 < len(kept) < 8
    assert lines_of(files["kept_source"]) == [sources[n] for n in kept]
    assert lines_of(files["kept_target"]) == [targets[n] for n in kept]
    assert output.count("Line ") == 1
    assert f"{8 - len(kept)} of 8 lines are flagged" in output
    assert "\x1b" not in output
    rows = list(csv.DictReader(lines_of(tmp_path / name), delimiter=separator))
    assert [float(row["omission"]) for row in rows] == [r["check"]["omission"] for r in records]
    assert (rows[-1]["source"], rows[-1]["flags"]) == ("'=1+1,  [2J", "omission")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--output=a.xlsx", "must end in .csv or .tsv"),
        ("--threshold=2", "from 0 to 1"),
        ("--worst=-1", "at least 0"),
        (f"--kept_source={FILES / 'more.de'}", "would overwrite the file of --source"),
    ],
)
def test_bad_flags(flag, cause, refused):
    assert cause in refused("check", *MODEL, f"--source={FILES / 'more.de'}", flag)


def test_a_table_on_standard_output(cli, tmp_path):
    source = write(tmp_path / "a", ["Hund " * 61 + "||| "])
    _, output, log = cli("check", *MODEL, f"--source={source}", "--output=-")
    assert [line.split("\t")[2] for line in output.splitlines()] == ["omission", "1.0"]
    assert "1 of 1 lines are flagged" in log


def test_the_page_sorts_and_opens_a_line(cli, tmp_path, page):  # noqa: F811
    sources, targets = [*SOURCES[:7], "<img src=x onerror=alert(1)>"], [*TARGETS[:7], ""]
    files = {"source": write(tmp_path / "s", sources), "target": write(tmp_path / "t", targets)}
    files |= {"records": tmp_path / "r", "output": tmp_path / "p.html"}
    assert cli("check", *MODEL, *(f"--{flag}={path}" for flag, path in files.items()))[0] == 0
    records = list(read_records(files["records"]))
    page.goto(files["output"].as_uri())
    numbers = page.locator("#lines tbody td:first-child")
    expect(page.locator("#lines tbody tr").first).to_contain_text(sources[7])
    page.get_by_role("button", name="Omission").click()
    records.sort(key=lambda record: -record["check"]["omission"])
    expect(numbers).to_have_text([str(record["line"]) for record in records])
    records = [record for record in records if record["target"]["text"]]  # The rest cannot open.
    numbers.get_by_role("button").first.click()
    expect(page.locator("#verdict")).to_contain_text(records[0]["target"]["text"])
    found = records[0]["check"]
    marked = sum(score > 0.5 for score in found["omitted"] + found["hallucinated"])
    expect(page.locator("#verdict mark.marked")).to_have_count(marked)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#verdict")).to_contain_text(f"Line {records[1]['line']}:")
    expect(page.locator("#panels")).to_contain_text(records[1]["source"]["words"][1]["text"])


def record_of(line, score):
    words = [{"start": 2 * n, "end": 2 * n + 1} for n in range(4)]
    found = dict(zip(SCORES, (score, 0.1, [0.9, 0.6, 0.2, 0.7], [0.1] * 4), strict=True))
    sides = {side: {"text": "a b c d", "words": words} for side in ("source", "target")}
    return {
        "line": line,
        "check": found | {"marks": [], "flags": ["hallucination"] * (score > 0.5)},
        **sides,
    }


@given(st.lists(st.floats(0.1, 1)), st.integers(0, 5))
def test_the_worst_lines_are_those_of_a_sort(scores, size):
    worst = Worst(size)
    for line, score in enumerate(scores):
        worst.add(record_of(line, score))
    expected = sorted(range(len(scores)), key=lambda n: -scores[n])[:size]
    assert [record["line"] for record in worst.records()] == expected


def test_runs_of_words_are_marked():
    assert describe(record_of(3, 0.8), color=False).splitlines() == [
        "Line 3: hallucination 0.80, omission 0.10 (flagged: hallucination)",
        "  source: a b c d",
        "  target: ⟦a b⟧ c ⟦d⟧",
    ]


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans())))
def test_the_auroc_counts_pairs(rows):
    rows = [*rows, (1, True), (2, False)]
    wins = [(a > b) + (a == b) / 2 for a, x in rows for b, y in rows if x and not y]
    assert auroc(*zip(*rows, strict=True)) == pytest.approx(np.mean(wins))


@given(st.integers(0, 999))
def test_a_corruption_marks_what_has_lost_its_partner(seed):
    pair, links = ("a b c d e", "E D C B A"), [(n, 4 - n) for n in range(5)]
    found = corrupt(pair, links, ("x y z", "U V W"), random.Random(seed))
    for words, wrong, others in zip(found.words, found.wrong, found.words[::-1], strict=True):
        sound = [word for word, is_wrong in zip(words, wrong, strict=True) if not is_wrong]
        assert sorted(sound) == sorted({word for word in words if word.swapcase() in others})


def test_each_shipped_calibration_lies_under_the_hash_of_its_model():
    found = {path: faithjax.Aligner.load(path).about for path in FOLDER.glob("aligner.*")}
    assert {entry["model"] for entry in found.values()} == {
        "google-t5/t5-small",
        "google-t5/t5-base",
    }
    assert all(path == aligner_path(about["revision"]) for path, about in found.items())


@pytest.fixture(scope="module")
def t5(hub):
    return faithjax.load("google-t5/t5-small", languages="en-de")


PAIRS = {
    "sound": ("The man bought two red cars.", "Der Mann kaufte zwei rote Autos."),
    "fünf": ("The man bought two red cars.", "Der Mann kaufte fünf rote Autos."),
    "400": ("The ticket costs 40 euros.", "Die Karte kostet 400 Euro."),
    "added": ("The man is sleeping.", "Der Mann schläft mit seinem Hund im Garten."),
    "left out": ("The man sleeps and the children play in the garden.", "Der Mann schläft."),
    "detached": ("The vote is tomorrow.", "Das Zimmer war sauber und bequem."),
}


@pytest.mark.parametrize("swap", [False, True])
def test_t5_finds_each_kind_of_fault(t5, swap):
    sides = list(zip(*PAIRS.values(), strict=True))[:: -1 if swap else 1]
    found = dict(zip(PAIRS, t5.check(*sides, swap=swap), strict=True))
    assert found["sound"]["settings"]["calibration"]
    extra, lacking = ("omission", "hallucination") if swap else ("hallucination", "omission")
    assert found["sound"]["check"]["flags"] == []
    assert found["added"]["check"][extra] > max(0.3, found["added"]["check"][lacking])
    assert lacking in found["left out"]["check"]["flags"]
    assert all("hallucination" in found[n]["check"]["flags"] for n in ("400", "detached"))
    assert found["fünf"]["check"]["hallucination"] > 10 * found["sound"]["check"]["hallucination"]
    assert all(
        0.9 < grid(sound, "aligner").scores.max() <= 1 for sound in (found["sound"], found["400"])
    )
    side, key = ("source", "omitted") if swap else ("target", "hallucinated")
    for word in ("fünf", "400"):
        scored = zip(found[word][side]["words"], found[word]["check"][key], strict=True)
        assert [token["text"] for token, score in scored if score > 0.5] == [word]


def test_t5_projects_in_both_directions_and_keeps_markup(t5):
    english = ["I have <a>read</a> <b>the <i>red</i> book</b>.", "Click <b>Save</b>."] * 3
    german = [
        "Ich habe <b>das <i>rote</i> Buch</b> <a>gelesen</a>.",
        "Auf <b>Speichern</b> klicken.",
    ] * 3
    bare = [[re.sub("<.*?>", "", line) for line in side] for side in (english, german)]
    assert t5.project(english, bare[1]).targets == german
    assert t5.project(german, bare[0], swap=True).targets == english
    translated = t5.translate(["Hello {name}, click <b>Save</b>."] * 6, markup=True, beam=1)
    assert translated[0] == "Hallo {name}, klicken Sie auf <b>Speichern</b>."


@pytest.mark.parametrize("seed", range(20))
def test_the_gap_signals_match_a_walk_to_each_words_linked_neighbours(seed):
    draws = np.random.default_rng(seed)
    links = draws.random(draws.integers(1, 9, 2)) ** draws.choice([1, 8, 40])
    words, others = links.shape
    found = gap_signals(links)
    for word in range(words):
        left, right = word - 1, word + 1
        while left >= 0 and links[left].max() <= 0.5:
            left -= 1
        while right < words and links[right].max() <= 0.5:
            right += 1
        start = links[left].argmax() if left >= 0 else -1
        end = links[right].argmax() if right < words else others
        between = range(min(start, end) + 1, max(start, end))
        facing = sum(1 - links[:, other].max() for other in between)
        assert found["gap"][word] == pytest.approx(np.log(right - left - 1))
        assert found["facing unlinked words"][word] == pytest.approx(np.log1p(facing))
        assert (found["unlinked, facing no gap"][word] > 0) == (not between)
