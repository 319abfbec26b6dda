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
from faithjax.analysis.probes import exploring
from faithjax.cli.edits import read_edits
from faithjax.decoding.generation import Generation
from faithjax.faithfulness.steered_search import Branches, Edits, steered_search

SOURCE, TARGET = "der Hund sieht die Katze .", "the dog sees the cat ."
LENGTH = 7
BATCH = faithjax.make_batch([[3, 4, 5, 6, 2]], [[4, 5, 6, 4, 7]], fixed_ids=[2])
CONTINUING = np.arange(9) % 3 != 2
GIVEN = np.array([[0, 0, 1, 0, 0], [2, 0, 6, 0, 0], [1, 0, 0, 0, 0], [0] * 5], np.float32)
KEPT = np.array([[0] * 5] * 3 + [[0, 1, 1, 1, 1]], np.float32)
BRANCHES = [  # The start, the edits by step, the rank and the limit, in no order.
    ([4, 5, 6], {3: 2}, 0, 7),
    ([4], {1: 0}, 0, 7),
    ([4, 5], {0: 1, 2: 2}, 1, 7),
    ([4, 5], {2: 3}, 0, 5),
    ([], {}, 2, 7),
    ([4, 8], {}, 0, 7),
    ([4, 5, 6, 4], {4: 0}, 1, 9),
    ([], {0: 0}, 0, 7),
    ([4], {1: 1}, 0, 7),
    ([4], {1: 2}, 0, 7),
]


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


def by_steps(model, params, heads, rules, start, edits, rank, limit):
    """One branch, with each head's weights edited in a loop: its tokens and each step's facts."""
    memory, cache = begin(model, params, BATCH.source, BATCH.source_mask)
    tokens, steps, was_edited, movable = [], [], False, np.array(BATCH.perturbable[0])
    while len(tokens) < min(limit, LENGTH) and model.end_id not in tokens:
        t, previous = len(tokens), jnp.array([model.start_id, *tokens][-1:])
        run = functools.partial(step, model, params, memory, cache, previous)
        scores, used, cache = run(np.zeros((1, *heads.shape, 5), "f"), heads & False)
        may_hold = was_edited and t > max(edits) and CONTINUING[scores.argmax()]
        was_edited = False
        if t in edits or may_hold:
            weights, number = np.array(used), edits[min(t, max(edits))]
            for head in weights.reshape(-1, 5):
                shares = (KEPT[number] * head + GIVEN[number])[movable]
                head[movable] = head[movable].sum() * shares / shares.sum()
            edited = run(weights, heads)
            if was_edited := t in edits or CONTINUING[edited[0].argmax()]:
                scores, used, cache = edited
        history = jnp.array([tokens + [0] * (LENGTH - t)])
        order = np.argsort(-np.array(rules(scores[None], history, jnp.int32(t))[0])).tolist()
        tokens.append(start[t] if t < len(start) else order[rank * (t == len(start))])
        picture = np.array(model.attention_score(used[:, :, :, None]))[0, 0]
        steps.append([was_edited, np.array(scores)[tokens[-1]], *picture])
    return tokens, np.array(steps)


def heads_of(model, params):
    trace = jax.eval_shape(functools.partial(faithjax.teacher_force, model), params, BATCH)
    return np.ones(trace.attention.shape[1:3], bool)


def tiny_causal():
    sizes = {"source_vocabulary": 11, "target_vocabulary": 9, "width": 8, "feed_forward": 6}
    model = faithjax.Causal(**sizes, decoder_layers=2, heads=2, instruction_ids=(3, 4))
    return model, random_params(model)


@pytest.mark.parametrize(
    "make",
    [tiny_lstm, functools.partial(tiny_transformer, prompt_ids=(3,)), tiny_convs2s, tiny_causal],
    ids=["lstm", "transformer", "convs2s", "causal"],
)
def test_the_steered_search_matches_a_loop_over_steps(make):
    """There are more branches than rows, one is padding, and the rules look back into the trunk."""
    model, params = make()
    start, edit = np.full((2, len(BRANCHES) + 1, 5), -1)
    for n, (tokens, edits, _, _) in enumerate(BRANCHES):
        start[n, : len(tokens)], edit[n, list(edits)] = tokens, list(edits.values())
    ranks, limits = jnp.array([branch[2:] for branch in BRANCHES] + [(-1, 7)]).T
    rules = functools.partial(Generation(no_repeat_ngram=2, min_length=4).adjust, model.end_id)
    search = functools.partial(
        steered_search,
        *(model, params, BATCH.source, BATCH.source_mask),
        trunk=BATCH.target[0],
        branches=Branches(jnp.array(start), jnp.array(edit), ranks, ranks < 0),
        edits=Edits(jnp.array(GIVEN), jnp.array(KEPT), BATCH.perturbable[0]),
        continuing=jnp.array(CONTINUING),
        word_starts=jnp.ones(9, bool),
        **{"rows": 3, "max_length": LENGTH, "limits": limits, "adjust": rules},
    )
    search, rules, every, held = jax.jit(search), jax.jit(rules), heads_of(model, params), 0
    for heads in (every, np.arange(every.size).reshape(every.shape) == every.size - 1):
        found = jax.device_get(search(heads=jnp.array(heads)))
        assert not found.mask[-1].any()
        for n, branch in enumerate(BRANCHES):
            tokens, steps = by_steps(model, params, heads, rules, *branch)
            assert found.tokens[n, found.mask[n]].tolist() == tokens
            facts = np.column_stack([part[n, found.mask[n]] for part in found[2:]])
            np.testing.assert_allclose(facts, steps, atol=1e-4)
            held += steps[:, 0].sum() - len(branch[1])
    assert held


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


def test_pointing_in_several_searches_gives_what_one_gives(monkeypatch):
    def explained():
        model = faithjax.load(FILES / "models/transformer")
        ((record,),) = model.explain(SOURCE, TARGET, methods=["attention"]).records.values()
        words = [token["predicted"].get("word") for token in record["tokens"]]
        cells = [cell for row in record["pointing"] for cell in row]
        return (words, [(c["word"], c["text"]) for c in cells]), [c["probability"] for c in cells]

    plain = explained()
    monkeypatch.setattr(continuations, "_MOST_BRANCHES", 8)
    quick = explained()
    assert quick[0] == plain[0]
    assert quick[1] == pytest.approx(plain[1], abs=1e-4)


def test_a_long_sentence_is_not_pointed(trained, monkeypatch):
    monkeypatch.setattr(exploring, "MOST_PAIRS", 35)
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
