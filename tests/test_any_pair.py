"""Stopping a model that cannot translate the text, and calibrating one that has no calibration."""

import logging

import numpy as np
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.analysis import competence, self_calibration
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.sampling import clean_pairs, sample
from faithjax.datasets.demo import demo_corpus
from faithjax.formats.lines import read_lines
from faithjax.language.known_pairs import advice
from faithjax.pretrained.loading import Request, open_model

T5, LSTM = "google-t5/t5-small", FILES / "models/lstm"
GERMAN, ENGLISH = (list(side) for side in demo_corpus(80).splits["train"][:2])


@given(st.lists(st.tuples(st.text("abc", max_size=4), st.text("xy", max_size=1))), st.randoms())
def test_a_sample_depends_on_neither_order_nor_repetition(pairs, random):
    found, shuffled = sample(pairs, 2), random.sample(pairs * 2, 2 * len(pairs))
    assert found == sample(shuffled, 2) == sample(pairs, 1000)[:2]
    assert set(found) <= set(pairs)
    assert len(dict(found)) == min(2, len(dict(pairs)))


def test_a_sample_is_of_clean_lines_in_the_models_direction():
    texts = Texts(["a  b ", "", "c"], ["e\u0301", "d", " "])
    assert list(clean_pairs(texts, swap=True)) == [("é", "a b")]


def test_the_advice_names_only_models_that_list_the_pair():
    assert "wmt19-de-en or facebook/m2m100_418M or facebook/nllb" in advice(["deu_Latn", "en"])
    assert advice(["br", "fr"]).endswith("--model=facebook/m2m100_418M")
    assert "m2m100" not in advice(["bo", "en"]) + advice(["cs", "en"], but="facebook/m2m100_418M")


@pytest.fixture(scope="module")
def multi30k(corpora):
    return lambda language: read_lines(corpora / f"multi30k/test.{language}.gz")[:40]


@pytest.fixture(scope="module")
def t5(hub):
    return Direction(open_model(Request(T5, "en-de")), T5)


def test_the_gain_is_that_of_transformers(t5):
    import torch
    import transformers

    lines = [("The dog sleeps in Rome.", "Der Hund schläft in Rom."), ("A cat.", "Der Kater.")]
    pairs = competence.sampled_pairs(t5, Texts(*zip(*lines, strict=True)))
    dog, cat = sorted(pairs, key=lambda pair: pair.source.text, reverse=True)
    model, ids = transformers.T5ForConditionalGeneration.from_pretrained(T5), dog.target.ids

    def log_prob(source):
        """Of `Hund schläft Rom`, as the other line has `Der`, and the source has `in`."""
        with torch.no_grad():
            logits = model(torch.tensor([source.ids]), labels=torch.tensor([ids])).logits[0]
        counted = [piece.word in (1, 2, 4) for piece in dog.target.pieces]
        return logits.log_softmax(-1)[range(len(ids)), ids][counted].sum().item()

    expected = (log_prob(dog.source) - log_prob(cat.source)) / 3
    assert competence.gains(t5.translator, [dog, cat])[0] == pytest.approx(expected, abs=1e-3)


def test_t5_is_not_sent_to_a_prefix_for_czech(hub, refused, tmp_path):
    source = write(tmp_path / "cs", ["Pes spí."])
    error = refused("translate", f"--model={T5}", "--languages=cs-en", f"--source={source}")
    assert "not cs-en; for cs-en try --model=facebook/m2m100_418M" in error


def test_t5_is_stopped_on_czech_and_not_on_bad_german(t5, multi30k):
    english, german, czech = map(multi30k, ("en", "de", "cs"))
    with pytest.raises(faithjax.InputError, match=r"only \d of \d+ .* en-de.*wmt19-en-de.*--force"):
        competence.require_competence(t5, Texts(english[:10], czech[:10]))
    hallucinated_first = german[20:] + german[20:]
    competence.require_competence(t5, Texts(english, hallucinated_first), suspect=True)
    competence.require_competence(t5, Texts(english, english[:30] + german[30:]))


@pytest.fixture
def gains(monkeypatch):
    """Gives the pairs these gains in turn, and lists how many pairs each pass reads."""

    def use(*values):
        passes = []

        def made_up(translator, pairs):
            passes.append(len(pairs))
            return np.resize(values, len(pairs)).tolist()

        monkeypatch.setattr(competence, "gains", made_up)
        return passes

    return use


@pytest.mark.parametrize("command", ["align", "check", "project"])
def test_the_commands_stop_unless_forced(command, gains, cli, refused, tmp_path):
    gains(0.0)
    source, target = write(tmp_path / "de", GERMAN[:24]), write(tmp_path / "en", ENGLISH[:24])
    output = tmp_path / f"out.{'csv' if command == 'check' else 'txt'}"
    flags = f"--model={LSTM}", f"--source={source}", f"--target={target}", f"--output={output}"
    assert "cannot translate this text as de-en" in refused(command, *flags)
    assert not output.exists()
    assert cli(command, *flags, "--force")[0] == 0
    assert output.exists()


def test_how_many_pairs_must_fail(gains, caplog):
    direction = Direction(open_model(Request(str(LSTM))), "it")

    def run(lines, **options):
        competence.require_competence(direction, Texts(GERMAN[:lines], ENGLISH[:lines]), **options)

    passes = gains(2.0, 0.0)
    run(80)
    assert passes == [8]
    passes = gains(2.0, 0.0, 0.0, 0.0)
    run(80)
    assert passes == [8, 32]
    passes = gains(0.0)
    run(7)
    assert not passes
    with caplog.at_level(logging.WARNING):
        run(19, suspect=True)
    assert "finds a translation in only 0 of 19" in caplog.text
    with pytest.raises(faithjax.InputError, match="only 0 of 8"):
        run(8)


@pytest.fixture(scope="module")
def uncalibrated():
    return faithjax.load(LSTM)


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FAITHJAX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def aligned(model, sources=GERMAN, targets=ENGLISH, **options):
    links, records = model.align(sources, targets, force=True, **options)
    return links, records[0]["settings"]["calibration"]


def test_the_default_is_what_calibrate_makes_of_the_sample(uncalibrated, cache):
    pairs = sample(zip(GERMAN, ENGLISH, strict=True), self_calibration.MOST_PAIRS)
    given = uncalibrated.calibrate(*map(list, zip(*pairs, strict=True)))
    assert aligned(uncalibrated) == aligned(uncalibrated, aligner=given)
    (path,) = cache.rglob("*.json")
    assert not {word for line in GERMAN for word in line.split()} & set(path.read_text().split('"'))
    assert faithjax.Aligner.load(path).about.keys() == {"revision", "sentences", "gold"}


def test_the_cache_saves_time_and_changes_nothing(uncalibrated, cache, monkeypatch):
    other = aligned(uncalibrated, GERMAN[:40], ENGLISH[:40])
    links, calibration = expected = aligned(uncalibrated)
    assert None is not calibration != other[1]
    assert aligned(uncalibrated, GERMAN[:1], ENGLISH[:1])[1] is None

    with monkeypatch.context() as patch:
        patch.setattr(self_calibration, "gather_evidence", None)
        assert aligned(uncalibrated, GERMAN[::-1], ENGLISH[::-1]) == (links[::-1], calibration)
        assert aligned(uncalibrated, ENGLISH, GERMAN, swap=True)[1] == calibration
        assert sum(map(len, aligned(uncalibrated, threshold=0.99)[0])) < sum(map(len, links))

    for path in cache.rglob("*.json"):
        path.write_text("{")
    assert aligned(uncalibrated) == expected
    for unusable in ("", str(path / "below a file")):
        monkeypatch.setenv("FAITHJAX_CACHE", unusable)
        assert aligned(uncalibrated) == expected


def test_check_and_project_and_own_translations_are_calibrated_too(uncalibrated, cache):
    records = (
        uncalibrated.check(GERMAN, ENGLISH, force=True),
        uncalibrated.project([f"<b>{line}</b>" for line in GERMAN], ENGLISH, force=True).records,
        uncalibrated.align(GERMAN).records,
    )
    assert all(found[0]["settings"]["calibration"] for found in records)
