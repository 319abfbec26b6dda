"""Contexts: forced starts, the words that depend on them, and their cues."""

import statistics

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from helpers import ROOT, tiny_lstm

import faithjax
from faithjax.analysis.dependence import Moved, dependent_words
from faithjax.analysis.passages import Questions, read_questions
from faithjax.errors import InputError
from faithjax.options import ContextOptions
from faithjax.storage.records import read_records

MODEL = ROOT / "tests/released/files/models/transformer"
SOURCE, TARGET = "die Frau schläft .", "the woman sleeps ."
CONTEXTS = {"source_contexts": ["der Hund läuft ."], "target_contexts": ["the dog runs ."]}
PASSAGE = f"der Hund läuft . {SOURCE}", f"the dog runs . {TARGET}"


@pytest.fixture(scope="module")
def loaded():
    return faithjax.load(MODEL)


def log_probs(loaded, source, target):
    batch = loaded.batch([source], [target])
    run = jax.jit(lambda: faithjax.teacher_force(loaded.model, loaded.params, batch).features)
    return np.array(jax.nn.log_softmax(loaded.model.logits(loaded.params, run())))[0], batch.target[
        0
    ]


def test_a_forced_start_matches_a_loop(batch):
    model, params = tiny_lstm()
    starts = jnp.array([[7, 7, 3], [-1, -1, -1], [5, -1, -1]])
    given = model, params, batch.source, batch.source_mask
    greedy = faithjax.greedy_search(*given, max_length=5, starts=starts)
    run = jax.jit(lambda b: model.logits(params, faithjax.teacher_force(model, params, b).features))
    for row, start in enumerate(starts.tolist()):
        source, ids = (
            batch.source[row][batch.source_mask[row]].tolist(),
            [t for t in start if t >= 0],
        )
        forced = len(ids)
        while len(ids) < 5 and model.end_id not in ids:
            logits = np.array(run(faithjax.make_batch([source], [[*ids, 0]], shape=(1, 5, 5))))
            if 0 < forced == len(ids):
                logits[..., model.end_id] = -np.inf
            ids.append(int(logits[0, len(ids)].argmax()))
        assert greedy.tokens[row][greedy.mask[row]].tolist() == ids
    beam = faithjax.beam_search(*given, beam=3, max_length=5, starts=starts)
    assert np.all((beam.tokens[:, :3] == starts) | (starts < 0))
    assert beam.tokens[0, 3] != model.end_id


def test_a_translation_goes_on_from_its_context(loaded):
    (whole,) = loaded.translate([SOURCE])
    first, rest = whole.split(" ", 1)
    sources, starts = [SOURCE, SOURCE, ""], [first, "", first]
    assert loaded.translate(sources, target_contexts=starts) == [rest, whole, ""]
    contexts = CONTEXTS["source_contexts"]
    given = loaded.translate(
        [SOURCE], source_contexts=contexts, target_contexts=loaded.translate(contexts)
    )
    assert loaded.translate([SOURCE], source_contexts=contexts) == given


def test_gains_and_foils_match_a_loop(loaded):
    (record,) = loaded.context([SOURCE], [TARGET], **CONTEXTS, focus=["woman"])
    (log_q, ids), (log_p, _) = log_probs(loaded, SOURCE, TARGET), log_probs(loaded, *PASSAGE)
    log_p, end, ids = log_p[-len(ids) :], loaded.model.end_id, np.array(ids)
    p, q = (np.exp(x.astype(float)) for x in (log_p, log_q))
    p[:-1, end] = q[:-1, end] = 0
    p, q = (x / x.sum(axis=1, keepdims=True) for x in (p, q))
    gains = [np.log(p[t, token] / q[t, token]) for t, token in enumerate(ids)]
    found, pieces = record["context"], record["target"]["pieces"]
    by_word = [
        sum(g for g, x in zip(gains, pieces, strict=True) if n in x["words"]) for n in range(4)
    ]
    assert found["gains"] == pytest.approx(by_word, abs=2e-3)
    assert [span["gain"] for span in found["spans"]] == [found["gains"][1]]
    for span in found["spans"]:
        steps = np.arange(*span["pieces"])
        assert TARGET[span["start"] : span["end"]] == span["text"]
        assert span["log_prob"] == pytest.approx(log_p[steps, ids[steps]].sum(), abs=2e-3)
        assert span["log_prob_without"] == pytest.approx(log_q[steps, ids[steps]].sum(), abs=2e-3)
        foil = span["foil"]["ids"]
        step = next(t for t, token in enumerate(foil, steps[0]) if token != ids[t])
        others = np.where(np.arange(log_q.shape[1]) == ids[step], 0, q[step])
        assert foil[step - steps[0]] == others.argmax()


@hypothesis.given(st.lists(st.floats(-3, 3), min_size=4, max_size=4), st.floats(0, 2))
def test_the_words_that_stand_out_are_examined(loaded, gains, deviations):
    questions = Questions([SOURCE], [TARGET])
    ((question,),) = read_questions(loaded._translator, questions, "whitespace", beam=1)
    moved = Moved(None, np.array(gains), np.arange(4))
    found = dependent_words(question, moved, ContextOptions(deviations=deviations))
    bar = min(statistics.mean(gains) + deviations * statistics.pstdev(gains), max(gains))
    chosen = [gains[TARGET.split().index(word.text)] for word in found]
    assert chosen == sorted(chosen, reverse=True)
    assert sum(g > max(bar, 0.2) + 1e-9 for g in gains) <= len(chosen)
    assert all(gain >= max(bar, 0.2) - 1e-9 for gain in chosen)
    assert bool(chosen) == (max(gains) >= 0.2)


def test_cues_are_the_focus_scores_of_the_whole_passage(loaded):
    contrast = "the man sleeps ."
    (record,) = loaded.context(
        [SOURCE], [TARGET], **CONTEXTS, focus=["woman"], contrasts=[contrast]
    )
    (span,) = record["context"]["spans"]
    asked = {"focus": ["woman"], "contrasts": [f"the dog runs . {contrast}"], "target_prefix": True}
    (whole,) = loaded.attribute(PASSAGE[:1], PASSAGE[1:], methods=["scaled_li"], **asked)
    assert (span["start"], span["end"], span["foil"]["text"]) == (4, 9, "man")
    cues = span["source_context"] + span["source"]
    assert [cue["score"] for cue in cues] == pytest.approx(
        whole["focus"]["word_scores"]["scaled_li"], rel=1e-3
    )
    earlier = sum(cue["score"] for cue in span["target_context"] + span["target"])
    assert earlier == pytest.approx(sum(whole["focus"]["target_prefix"]["scaled_li"]), rel=1e-3)
    texts = {name.removesuffix("s"): lines[0] for name, lines in CONTEXTS.items()}
    for part, text in (texts | {"source": SOURCE, "target": "the"}).items():
        assert [text[cue["start"] : cue["end"]] for cue in span[part]] == text.split()


def test_a_line_without_a_context_or_a_side_has_no_spans(loaded):
    contexts = {name: ["", lines[0]] for name, lines in CONTEXTS.items()}
    plain, empty = loaded.context([SOURCE, ""], [TARGET, TARGET], **contexts, min_gain=0)
    assert np.abs(plain["context"]["gains"]).max() < 1e-5
    assert plain["context"]["spans"] == empty["context"]["spans"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a context"),
        ({"source_contexts": ["a", "b"]}, "1 sources but 2 source_contexts"),
        ({"source_contexts": ["Hund " * 600]}, "line 1: a side is over the limit of 512"),
        ({"target_contexts": ["dog " * 10**6]}, "over the limit of 512"),
        (CONTEXTS | {"method": "attention"}, "the method of `context` is one of li"),
    ],
)
def test_wrong_contexts_are_refused(loaded, options, message):
    with pytest.raises(InputError, match=message):
        loaded.context([SOURCE], [TARGET], **options)


def test_the_command_marks_the_cues(cli, refused, tmp_path):
    lines = {"source": SOURCE, "target": TARGET} | {n[:-1]: c[0] for n, c in CONTEXTS.items()}
    for name, line in lines.items():
        (tmp_path / name).write_text(f"{line}\n")
    files = [f"--model={MODEL}", *(f"--{name}={tmp_path / name}" for name in lines)]
    outputs = f"--records={tmp_path}/r.jsonl", f"--output={tmp_path}/p.html"
    status, shown, _ = cli("context", *files, "--focus=woman", *outputs)
    (record,) = read_records(tmp_path / "r.jsonl")
    (span,) = record["context"]["spans"]
    assert status == 0
    for part in ("source_context", "target_context"):
        assert f"[{max(span[part], key=lambda cue: cue['score'])['text']} ★]" in shown
    texts = [f"--{name}={lines[name]}" for name in ("source_context", "target_context")]
    one = f"--text={SOURCE}", f"--translation={TARGET}", "--focus=4:9"
    assert cli("context", files[0], *one, *texts)[1] == shown
    assert cli("explain", f"--records={tmp_path}/r.jsonl")[1] == shown
    assert cli("translate", *files[:2], *files[3:])[1].count("\n") == 1
    (tmp_path / "source_context").write_text("a\nb\n")
    assert "has 2 lines" in refused("context", *files)
    assert "is a table" in refused("context", *files[:3], "--source_context=c.jsonl")


def test_t5_finds_the_pronoun_and_its_antecedent(hub):
    model = faithjax.load("google-t5/t5-small", languages="en-fr")
    contexts = {
        "source_contexts": ["The committee read the letter."],
        "target_contexts": ["Le comité a lu la lettre."],
    }
    peer = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    source = model.encode(["The committee read the letter. It was written in May."])
    start = [0, *model.encode(contexts["target_contexts"], side="target")[0][:-1]]
    (ids,) = peer.generate(
        torch.tensor(source),
        decoder_input_ids=torch.tensor([start]),
        min_new_tokens=1,
        max_new_tokens=20,
    )
    expected = model.decode([ids[len(start) :].tolist()])
    assert model.translate(["It was written in May."], **contexts, beam=1) == expected
    (record,) = model.context(["It was written in May."], ["Elle a été écrite en mai."], **contexts)
    span = record["context"]["spans"][0]
    assert span["text"] == "Elle" and span["foil"]["text"] == "Il"
    assert max(span["target_context"], key=lambda cue: cue["score"])["text"].startswith("lettre")


def test_a_language_model_has_its_prompt_and_context_scored(hub):
    options = {"languages": "en-fr", "prompt": r"Be brief.\nEnglish: {source}\nFrench:"}
    model = faithjax.load("openai-community/gpt2", **options)
    texts = ["It is red."], ["Elle est rouge."]
    (record,) = model.attribute(*texts, focus=["Elle"])
    scored = faithjax.load("openai-community/gpt2", **options, prompt_scores=True)
    (whole,) = scored.attribute(*texts)
    expected = np.sum(whole["scores"]["saliency"][slice(*record["focus"]["pieces"])], axis=0)
    prompt, source = record["focus"]["prompt"], record["source"]
    found = (
        prompt["scores"]["saliency"] + record["focus"]["scores"]["saliency"][source["span"][0] :]
    )
    assert found == pytest.approx(expected, abs=2e-3)
    assert [word["text"] for word in prompt["words"]] == ["Be", "brief.", "↵", "English:"]

    with pytest.raises(InputError, match="over the limit of 4096 tokens"):
        model.context(*texts, source_contexts=["a car " * 2100], focus=["Elle"])
