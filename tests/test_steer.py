"""Edited attention, against a loop over `model.step`, and from text and the command line."""

import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import random_params, tiny_convs2s, tiny_lstm, tiny_transformer, write
from hypothesis import given, settings
from hypothesis import strategies as st
from released.cases import FILES

import faithjax
from faithjax.analysis import continuations
from faithjax.analysis.continuations import Continuation, continuing, word_at
from faithjax.analysis.edits import find_word, pieces_of
from faithjax.analysis.example import Side
from faithjax.analysis.probes import steering
from faithjax.cli.edits import read_edits
from faithjax.decoding.generation import Generation
from faithjax.faithfulness.resumed_search import resumed_search
from faithjax.faithfulness.steered_search import steered_search
from faithjax.models.edited import Edit, Edited, EditedParams

SOURCE, TARGET = "der Hund sieht die Katze .", "the dog sees the cat ."
LENGTH = 6
BATCH = faithjax.make_batch(
    [[3, 4, 5, 6, 2], [7, 8, 9, 2], [10, 3, 7, 2], [4, 9, 2]], [[4, 5, 6]] * 4, fixed_ids=[2]
)
CONTINUING = np.arange(9) % 3 != 2


def edit_of_batch():
    """A row that points, one that gives weights twice, one that hides, and one left alone."""
    given, kept = np.zeros((2, 4, 3, 5), np.float32)
    given[0, 1, 2], given[1, 0, :3], given[1, 2, 0], kept[2, 2, 1:] = 1, (2, 0, 6), 1, 1
    return Edit(jnp.asarray(given), jnp.asarray(kept), BATCH.perturbable)


@jax.jit(static_argnums=0)
def step(model, params, memory, cache, token, attention, heads):
    features, used, cache = model.step(
        params, memory, cache, token, attention=attention, heads=heads
    )
    return jax.nn.log_softmax(model.logits(params, features))[0], used, cache


@jax.jit(static_argnums=0)
def begin(model, params, source, mask):
    memory = model.encode(params, model.embed_source(params, source), mask)
    return memory, model.init_cache(params, memory, LENGTH)


def by_steps(model, params, row, heads, start=(), rank=0, goes_on=None):
    """One sentence, with each head's weights edited in a loop. It also counts the held steps."""
    given, kept, movable = (np.array(array[row]) for array in edit_of_batch())
    memory, cache = begin(model, params, BATCH.source[row, None], BATCH.source_mask[row, None])
    steps = np.flatnonzero((given + kept).any(axis=1)).tolist()
    tokens, log_probs, was_edited, held = [model.start_id], [], False, 0
    for t in range(LENGTH):
        run = functools.partial(step, model, params, memory, cache, jnp.array(tokens[-1:]))
        scores, weights, cache = run(np.zeros((1, *heads.shape, 5), "f"), heads & False)
        may_hold = was_edited and t > steps[-1] and goes_on is not None and goes_on[scores.argmax()]
        was_edited = False
        if t in steps or may_hold:
            weights, edited_step = np.array(weights), min(t, steps[-1])
            for head in weights.reshape(-1, 5):
                shares = (kept[edited_step] * head + given[edited_step])[movable]
                head[movable] = head[movable].sum() * shares / shares.sum()
            edited = run(weights, heads)
            if was_edited := t in steps or goes_on[edited[0].argmax()]:
                scores, _, cache = edited
        order = np.argsort(-np.array(scores)).tolist()
        tokens.append(start[t] if t < len(start) else order[rank * (t == len(start))])
        log_probs.append(float(np.array(scores)[tokens[-1]]))
        held += was_edited and t not in steps
        if tokens[-1] == model.end_id:
            break
    return tokens[1:], log_probs, held


def heads_of(model, params):
    trace = jax.eval_shape(functools.partial(faithjax.teacher_force, model), params, BATCH)
    return np.ones(trace.attention.shape[1:3], bool)


def tiny_causal():
    sizes = {"source_vocabulary": 11, "target_vocabulary": 9, "width": 8, "feed_forward": 6}
    model = faithjax.Causal(**sizes, decoder_layers=2, heads=2, instruction_ids=(3, 4))
    return model, random_params(model)


@pytest.mark.parametrize("make", [tiny_lstm, tiny_transformer, tiny_convs2s, tiny_causal])
def test_the_steered_search_matches_a_loop_over_steps(make):
    model, params = make()
    lengths, ranks = np.array([1, 2, 2, 0]), np.array([0, 1, 0, 2])
    search = jax.jit(functools.partial(steered_search, Edited(model), max_length=LENGTH))
    every, held = heads_of(model, params), 0
    for heads in (every, np.arange(every.size).reshape(every.shape) == every.size - 1):
        found = search(
            EditedParams(params, edit_of_batch(), jnp.asarray(heads), jnp.asarray(CONTINUING)),
            *(BATCH.source, BATCH.source_mask),
            **{"start": BATCH.target, "start_length": lengths, "rank": ranks},
        )
        found = jax.device_get(found)
        for row, mask in enumerate(found.mask):
            start = [4, 5, 6][: lengths[row]]
            expected = by_steps(model, params, row, heads, start, ranks[row], CONTINUING)
            assert found.tokens[row, mask].tolist() == expected[0]
            np.testing.assert_allclose(found.log_probs[row, mask], expected[1], atol=1e-4)
            np.testing.assert_allclose(found.attention[row, mask].sum(axis=-1), 1, atol=1e-5)
            planned = (edit_of_batch().given + edit_of_batch().kept)[row, : mask.sum()].any(axis=1)
            assert found.edited[row, mask].sum() == planned.sum() + expected[2]
            held += expected[2]
    assert held


def test_the_usual_searches_run_on_an_edited_model(lstm):
    model, params = lstm
    source = EditedParams(params, edit_of_batch()), BATCH.source, BATCH.source_mask
    expected = [by_steps(model, params, row, heads_of(*lstm))[0] for row in range(4)]
    for search in (faithjax.greedy_search, functools.partial(faithjax.beam_search, beam=1)):
        tokens, mask = jax.device_get(search(Edited(model), *source, max_length=LENGTH))
        assert [row[real].tolist() for row, real in zip(tokens, mask, strict=True)] == expected


def test_a_word_is_pointed_weighted_or_hidden(trained):
    steer = functools.partial(trained.steer, SOURCE, translation=TARGET)
    record = steer({1: 4})
    assert record["target"]["text"].startswith("the cat ")
    assert record["scores"]["attention"][1] == pytest.approx([0, 0, 0, 0, 1, 0])
    (edit,) = record["steering"]["edits"]
    assert (edit["text"], edit["pieces"], edit["likeliest"][0]["text"]) == ("dog", [1, 2], "cat")

    batch = trained.batch([SOURCE], [TARGET])

    @jax.jit
    def replayed(params):
        trace = faithjax.teacher_force(trained.model, params, batch)
        features = trained.model.replay(params, trace, (0 * trace.attention).at[..., 4].set(1))
        return jax.lax.top_k(jax.nn.softmax(trained.model.logits(params, features))[0, 1], 5)

    probabilities, ids = replayed(trained.params)
    assert [w["text"] for w in edit["likeliest"]] == [
        t or "</s>" for t in trained.decode(ids[:, None])
    ]
    np.testing.assert_allclose([w["probability"] for w in edit["likeliest"]], probabilities, 1e-3)
    assert steer({"dog": "Katze"}) == record == steer({np.int64(1): {4: 3.0, "der": 0}})

    mixed = steer({1: {"Katze": 3, "Hund": 1}})["scores"]["attention"][1]
    assert mixed == pytest.approx([0, 0.25, 0, 0, 0.75, 0])
    others = np.array(steer({2: 2})["scores"]["attention"][1]) * [1, 0, 1, 1, 1, 0]
    hidden = steer(hide={"dog": ["Hund", "."]})["scores"]["attention"][1]
    assert hidden == pytest.approx(others / others.sum(), abs=1e-3)

    both = steer({2: "der", 1: 4})
    assert [edit["word"] for edit in both["steering"]["edits"]] == [1, 2]
    assert np.array(both["scores"]["attention"])[1:3].argmax(axis=1).tolist() == [4, 0]


@pytest.mark.parametrize(
    ("edits", "more", "fault"),
    [
        ({}, {}, "give an edit"),
        ([1, 4], {}, "must map output words"),
        ({"the": 1}, {}, "more than once; give its number, 0 or 3"),
        ({1: "Maus"}, {}, "no word 'Maus'; from 0, its words are 0 'der', 1 'Hund'"),
        ({1: 6}, {}, "source has no word 6"),
        ({6: 1}, {}, "output has no word 6"),
        ({-1: 1}, {}, "output has no word -1"),
        ({1.0: 1}, {}, "by its number or text"),
        ({1: {1: -1}}, {}, "at least 0"),
        ({1: {1: float("nan")}}, {}, "at least 0"),
        ({1: {1: 10**400}}, {}, "from 0 to 1e308"),
        ({1: {1: 0}}, {}, "above 0"),
        ({1: [1, "Hund"]}, {}, "named twice"),
        ({1: 1}, {"hide": {"dog": 4}}, "word 1 has two edits"),
        (None, {"hide": {1: range(6)}}, "hides the whole source"),
        ({1: 1}, {"heads": "2.0"}, "no such heads"),
        ({0: 0}, {"translation": " "}, "nothing to steer"),
    ],
)
def test_a_mistaken_edit_is_named(trained, edits, more, fault):
    with pytest.raises(faithjax.InputError, match=fault):
        trained.steer(SOURCE, edits, **{"translation": TARGET} | more)


def test_the_command_steers_and_its_record_is_stored(cli, refused, trained, workdir, tmp_path):
    flags = f"--model={workdir}/models/all", f"--text={SOURCE}", f"--translation={TARGET}"
    record = trained.steer(SOURCE, {1: 4}, hide={2: 2}, translation=TARGET)
    asked = cli("explain", *flags, "--methods=saliency", "--steer=dog:4", "--hide=2:sieht")
    stored = cli("explain", f"--records={write(tmp_path / 'records', [json.dumps(record)])}")
    for status, output, _ in (asked, stored):
        assert status == 0
        assert "Word 1, “dog”, looks at “Katze”: cat (p = " in output
        assert "cannot see “sieht”" in output
        assert f"Steered: {record['target']['text']}\n" in output
    for flag, fault in (("1", "OUTPUT:SOURCE"), ("1:2,3:4", "repeat it"), ("1:2=x", "no number")):
        assert fault in refused("explain", *flags, f"--steer={flag}")
    assert "without weights" in refused("explain", *flags, "--hide=1:2=0.5")


WORDS = st.integers(0, 99) | st.sampled_from(["dog", "Bär", "man.", "yes,", "it's"])


@settings(max_examples=25)
@given(st.dictionaries(WORDS, st.dictionaries(WORDS, st.floats(0, 9), min_size=1), max_size=3))
def test_any_edits_can_be_spelt_as_flags(edits):
    spelt = [
        f"{word}:{','.join(f'{source}={weight}' for source, weight in weights.items())}"
        for word, weights in edits.items()
    ]
    assert read_edits("steer", spelt) == edits


@pytest.mark.parametrize(
    "make",
    [tiny_lstm, tiny_convs2s, functools.partial(tiny_transformer, prompt_ids=(3,))],
    ids=["lstm", "convs2s", "transformer"],
)
def test_the_resumed_search_is_the_one_that_starts_afresh(make):
    """The rules look back at tokens that are left out, and the rows come in no order."""
    model, params = make()
    along, lengths = np.array([4, 5, 6, 4, 7]), np.array([3, 0, 4, 1, 2, 2])
    batch = faithjax.make_batch([[3, 4, 5, 6, 2]] * 6, [along.tolist()] * 6, fixed_ids=[2])
    given = np.zeros((6, 5, 5), np.float32)
    given[range(5), lengths[:5], [0, 1, 2, 3, 0]] = 1
    edit = Edit(jnp.asarray(given), jnp.zeros_like(given), batch.perturbable)
    shared = lengths - (np.arange(6) == 5)
    rules = Generation(no_repeat_ngram=2, min_length=5)
    options = {"start": batch.target.at[5, 1].set(8), "start_length": jnp.array(lengths)}
    options |= {"rank": jnp.arange(6) % 2, "max_length": 9, "limits": jnp.arange(6, 12)}
    options["adjust"] = functools.partial(rules.adjust, model.end_id)
    searches = (
        functools.partial(steered_search, Edited(model), **options),
        functools.partial(resumed_search, model, shared=jnp.array(shared), **options),
    )
    edited = EditedParams(params, edit, None, jnp.array(CONTINUING))
    plain, quick = (
        jax.device_get(jax.jit(search)(edited, batch.source, batch.source_mask))
        for search in searches
    )
    np.testing.assert_equal(quick[:2], plain[:2])
    ran = plain.mask & (np.arange(9) >= shared[:, None])
    for found, expected in zip(quick[2:], plain[2:], strict=True):
        np.testing.assert_allclose(found[ran], expected[ran], atol=1e-4)
    assert plain.edited.sum() >= 5


def test_a_large_model_points_as_a_small_one_does(monkeypatch):
    def explained():
        model = faithjax.load(FILES / "models/transformer")
        ((record,),) = model.explain(SOURCE, TARGET, methods=["attention"]).records.values()
        words = [token["predicted"].get("word") for token in record["tokens"]]
        cells = [cell for row in record["pointing"] for cell in row]
        return (words, [(c["word"], c["text"]) for c in cells]), [c["probability"] for c in cells]

    plain = explained()
    monkeypatch.setattr(continuations, "is_large", lambda params: True)
    quick = explained()
    assert quick[0] == plain[0]
    assert quick[1] == pytest.approx(plain[1], abs=1e-4)


def test_a_long_sentence_is_not_pointed(trained, monkeypatch):
    monkeypatch.setattr(steering, "MOST_PAIRS", 35)
    ((record,),) = trained.explain(SOURCE, TARGET, methods=["saliency"]).records.values()
    assert "pointing" not in record


def test_ids_become_text_and_back(trained):
    ids = trained.encode([SOURCE, ""])
    batch = trained.batch([SOURCE, "der Hund"], [TARGET, "the dog"])
    assert ids == [batch.source[0].tolist(), []]
    assert trained.decode(batch.target) == [TARGET, "the dog"]
    assert trained.decode(batch.source, batch.source_mask, side="source") == [SOURCE, "der Hund"]
    for name in ("mt5", "nllb"):  # They have a prefix, and a language tag.
        model = faithjax.load(FILES / "models" / name)
        for side in ("source", "target"):
            assert model.decode(model.encode(["the dog"], side=side), side=side) == ["the dog"]
    for bad, fault in (([4, 5], "a row of"), ([[0.5]], "whole"), ([[10**6]], "no 1000000")):
        with pytest.raises(faithjax.InputError, match=fault):
            trained.decode(bad)


def test_a_piece_is_shown_as_the_word_that_it_lies_in():
    translator = faithjax.load(FILES / "models/transformer")._translator
    sentence = translator.target.encode("the friends paint .")
    assert len(sentence.pieces) > len(sentence.words) + 2
    halves = np.full(len(sentence.pieces), np.log(0.5))
    found = Continuation(sentence, halves > 0, halves, halves[:, None])
    for t, piece in enumerate(sentence.pieces[:-1]):
        rest = sum(later.word == piece.word for later in sentence.pieces[t:])
        assert word_at(translator, found, t) == (
            sentence.words[piece.word],
            pytest.approx(0.5**rest),
        )


def test_t5_says_the_whole_word_that_it_is_pointed_at(hub):
    model = faithjax.load("google-t5/t5-small", languages="en-de")
    source = "The old man did not see the black dog."
    target = "Der alte Mann hat den schwarzen Hund nicht gesehen."
    record = model.steer(source, {"Hund": "man"}, translation=target)
    assert record["target"]["text"] == target.replace("Hund", "Mann")
    likeliest = record["steering"]["edits"][0]["likeliest"][0]
    assert likeliest == {"text": "Mann", "probability": pytest.approx(0.96, abs=0.005)}
    source, target = "The black squirrel stole the umbrella.", "Das schwarze Eichhörnchen"
    record = model.steer(source, {2: "umbrella"}, translation=target)
    (edit,) = record["steering"]["edits"]
    assert record["target"]["words"][2]["text"].endswith("schirm")
    assert len(range(*edit["pieces"])) > 1

    side = Side(model._translator.target.encode('"Krankenschwester", ja'), "whitespace")
    pieces = [
        side.sentence.pieces[n] for n in pieces_of(side, find_word(side, "Krankenschwester", ""))
    ]
    assert "".join(piece.span.text for piece in pieces) == "Krankenschwester"
    assert all(continuing(model._translator)[piece.id] for piece in pieces[1:])
