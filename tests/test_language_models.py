"""Small random language models and BARTs against `transformers`, and their prompts."""

import functools
import json
import shlex
import shutil

import jax
import language_models
import numpy as np
import pytest
import tokenizers
import torch
import transformers
from helpers import write
from hypothesis import given, settings
from hypothesis import strategies as st
from language_models import language_model

import faithjax
from faithjax.models.interface import end_ids
from faithjax.pretrained.export import export
from faithjax.pretrained.loading import Request, find_repository, open_model
from faithjax.pretrained.peers import load_peer
from faithjax.pretrained.verification import _gaps, _outputs
from faithjax.storage.translator import Translator
from faithjax.tokenization.cleaning import clean_line

pytestmark = pytest.mark.xdist_group("language models")

FAMILIES = {kind: functools.partial(language_model, kind=kind) for kind in language_models.SETTINGS}
FAMILIES |= {
    "gpt2": functools.partial(language_model, kind="gpt2", chat=None),
    "gemma3": language_models.gemma3,
    "translategemma": functools.partial(language_models.gemma3, chat=language_models.CODED_CHAT),
    "t5gemma": language_models.t5gemma,
    "t5gemma_base": functools.partial(language_models.t5gemma, chat=None),
    "alma": language_models.alma,
    "bart": language_models.bart,
    "mbart": language_models.mbart,
    "mbart50": functools.partial(language_models.mbart, tokenizer="MBart50Tokenizer"),
}
SOURCE, TARGET = "der Hund sieht.", "the dog sees."
PLAIN = r"de: {source}\nen:"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return functools.cache(lambda name: FAMILIES[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(scope="module")
def opened(saved):
    return functools.cache(
        lambda name, **options: open_model(Request(str(saved(name)), "de-en", **options))
    )


def text_of(translator, ids):
    return "".join(translator.source.vocabulary.texts(ids))


def prompt_ids(translator, line):
    model = translator.model
    return [*model.instruction_ids, *translator.source.encode(line).ids, model.start_id]


def changed(folder, tmp_path, file, **settings):
    path = shutil.copytree(folder, tmp_path / "model") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return path.parent


@pytest.mark.parametrize("name", FAMILIES)
def test_an_exported_model_is_the_same_and_matches_transformers(name, saved, opened, tmp_path):
    opened(name).save(tmp_path / "ours")
    ours = Translator.load(tmp_path / "ours")
    assert ours.model == opened(name).model
    export(ours, tmp_path / "theirs")
    source, target = ours.source.encode(SOURCE).ids, ours.target.encode(TARGET).ids
    before, after = (
        load_peer(find_repository(Request(str(folder))), ours)
        for folder in (saved(name), tmp_path / "theirs")
    )
    assert before.has_tokens(SOURCE, source)
    expected = before.forced(source, target)
    np.testing.assert_array_equal(after.forced(source, target).log_probs, expected.log_probs)
    found = jax.jit(_outputs, static_argnums=0)(
        ours.model, ours.params, ours.batch([source], [target])
    )
    assert 0 < max(_gaps(*(np.asarray(array)[0] for array in found), expected).values()) < 1e-4


@pytest.mark.parametrize("name", ["qwen2", "mbart", "translategemma", "t5gemma"])
def test_verify_gives_transformers_the_raw_line(name, saved, cli, tmp_path):
    source = write(tmp_path / "source", [SOURCE, "", "die &amp; der"])
    status, output, _ = cli(
        "verify", f"--model={saved(name)}", "--languages=de-en", f"--source={source}"
    )
    result = json.loads(output)
    assert (status, result["lines_that_differ"]) == (1, {"tokens": [3], "greedy_output": []})
    assert max(result["largest_difference"].values()) < 1e-4


def test_settings_are_read_as_transformers_4_wrote_them(saved, opened, tmp_path):
    old = {"rope_parameters": None, "layer_types": None, "sliding_window_pattern": 2}
    old |= {"rope_scaling": {"type": "linear", "factor": 8.0}, "rope_local_base_freq": 1e4}
    folder = changed(saved("gemma3_text"), tmp_path, "config.json", **old)
    assert faithjax.load(folder, languages="de-en").model == opened("gemma3_text").model


def test_replay_shares_out_the_mass_that_a_step_has_on_the_source(saved, opened):
    """In `transformers`, the last position's weights on the source are replaced in each layer."""
    ours = opened("llama")
    model, source, target = ours.model, ours.source.encode(SOURCE).ids, [7, 8, 9]
    prompt = [*model.instruction_ids, *source, model.start_id]
    span, given = slice(len(model.instruction_ids), len(prompt) - 1), np.arange(len(source)) + 1.0
    given = np.float32(given / given.sum())

    def edited(module, queries, keys, values, mask, scaling, **_):
        keys, values = (heads.repeat_interleave(2, dim=1) for heads in (keys, values))
        hidden = torch.full((queries.shape[2],) * 2, -torch.inf).triu(1)
        weights = (queries @ keys.mT * scaling + hidden).softmax(-1)
        weights[..., -1, span] = weights[..., -1, span].sum(-1, keepdim=True) * torch.tensor(given)
        return (weights @ values).transpose(1, 2), weights

    transformers.AttentionInterface.register("edited", edited)
    peer = transformers.AutoModel.from_pretrained(saved("llama"), attn_implementation="edited")

    @jax.jit
    def replayed(batch):
        trace = faithjax.teacher_force(model, ours.params, batch)
        return model.replay(ours.params, trace, np.broadcast_to(given, trace.attention.shape))

    for t, features in enumerate(replayed(ours.batch([source], [target]))[0]):
        expected = peer(torch.tensor([prompt + target[:t]])).last_hidden_state[0, -1]
        np.testing.assert_allclose(features, expected.detach(), atol=1e-4)


def test_the_languages_alone_give_an_instruction_in_the_chat_template(opened):
    ours = opened("qwen2")
    assert ours.origin["prompt"] == (
        "<|start|>user\nTranslate this German text into English. Give only the translation.\n\n"
        "{source}<|end|>\n<|start|>assistant\n<think></think>\n"
    )
    assert ours.target.encode("the").ids[-1] == ours.model.end_id == 2
    assert end_ids(ours.model)[:2] == (2, 0)
    assert (
        "user\nIn English: {source}<|end|>"
        in opened("qwen2", prefix="In English:").origin["prompt"]
    )
    assert opened("gpt2").origin["prompt"] == "German: {source}\nEnglish:"


def test_a_prompt_keeps_its_examples_and_is_scored_on_request(opened):
    prompt = r"de: {a}\nen: b\n\n" + PLAIN + " "
    apart, scored = (
        opened("gpt2", prompt=prompt, prompt_scores=scores) for scores in (False, True)
    )
    short, long = (model.source.encode("der Hund") for model in (apart, scored))
    assert [*apart.model.instruction_ids, *short.ids] == long.ids
    assert (long.ids[0], scored.model.instruction_ids) == (1, ())
    whole = text_of(scored, [*long.ids, scored.model.start_id])
    assert whole == "de: {a}\nen: b\n\nde: der Hund\nen:"
    for ours, sentence in ((apart, short), (scored, long)):
        (perturbable,) = ours.batch([sentence.ids], [[4]]).perturbable
        assert text_of(ours, np.array(sentence.ids)[perturbable].tolist()) == " der Hund"
        assert perturbable.tolist() == [piece.word is not None for piece in sentence.pieces]


def test_a_line_break_ends_a_translation_even_inside_a_token(opened):
    ours = opened("qwen2", prompt=PLAIN)
    plain, merged = (ours.target.encode(text) for text in ("the dog", "the dog."))
    assert [text_of(ours, sentence.ids) for sentence in (plain, merged)] == [
        " the dog\n",
        " the dog.\n",
    ]
    assert plain.ids[-1] == ours.model.end_id != merged.ids[-1]
    assert merged.ids[-1] in end_ids(ours.model)
    for sentence in (plain, merged):
        assert ours.target.decode(sentence.ids) == sentence
    assert ours.target.decode([*plain.ids[:-1], 0]).text == "the dog"


PARTS = ["<|end|>", "<|start|>", "<think>", "\0<|end|>", "</s>", " ", ".", '"', "(b", "der", "猫"]


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("qwen2", None), ("qwen2", 'de "{source}" en'), ("qwen2", r"{source}\n"), ("alma", None)],
)
@settings(max_examples=25)
@given(line=st.text(max_size=12) | st.lists(st.sampled_from(PARTS), max_size=6).map("".join))
def test_any_line_stays_text_inside_the_same_prompt(name, prompt, opened, line):
    ours = opened(name, prompt=prompt) if prompt else opened(name)
    sentence, vocabulary = ours.source.encode(line), ours.source.vocabulary
    start, end = ours.source.prompt.span(sentence.ids)
    assert not any(map(vocabulary.is_special, sentence.ids[start:end]))
    assert "<think>" not in [vocabulary.piece(index)[0] for index in sentence.ids[start:end]]
    edges = [0, *(edge for piece in sentence.pieces for edge in piece.span[1:]), len(line)]
    assert edges == sorted(edges)
    if prompt and sentence.pieces:
        read = text_of(ours, [*ours.model.instruction_ids, *sentence.ids, ours.model.start_id])
        clean = clean_line(line, gaps=True)
        assert read == ours.origin["prompt"].replace("{source}", clean)


@pytest.mark.parametrize(
    ("name", "options", "fault"),
    [
        ("qwen2", {"languages": None}, "with --languages"),
        ("qwen2", {"languages": "de-xx"}, "'xx' is no known language"),
        ("qwen2", {"prompt": "Translate:"}, "exactly once"),
        ("qwen2", {"prompt": "de: {source} "}, "must go on after"),
        ("qwen2", {"prompt": PLAIN, "prefix": "a"}, "either"),
        ("qwen2", {"prompt": "der " * 5000 + PLAIN}, "over the limits"),
        ("qwen2", {"prompt": PLAIN + r"<think>\n"}, "ends with <think>"),
        ("gpt2", {"prefix": "a"}, "no chat template"),
        ("bart", {"prompt": PLAIN}, "is an encoder-decoder"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(name, options, fault, saved):
    with pytest.raises(faithjax.InputError, match=fault):
        faithjax.load(saved(name), **{"languages": "de-en"} | options)


@pytest.mark.parametrize(
    ("template", "fault"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('no system turn') }}", "no system turn"),
        ("Hello", "does not put a user's message"),
    ],
)
def test_a_chat_template_runs_in_a_sandbox(template, fault, saved, tmp_path):
    folder = shutil.copytree(saved("qwen2"), tmp_path / "model")
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(faithjax.InputError, match=f"cannot be used.*{fault}.*--prompt"):
        faithjax.load(folder, languages="de-en")


@pytest.mark.parametrize(
    ("name", "setting", "named"),
    [
        ("llama", {"rope_scaling": {"rope_type": "longrope"}}, "rope_type = 'longrope'"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("llama", {"hidden_act": "relu2"}, "'relu2'"),
        ("qwen3", {"layer_types": ["linear_attention"] * 2}, "linear_attention"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
    ],
)
def test_a_setting_that_is_not_implemented_is_named(name, setting, named, saved, tmp_path):
    with pytest.raises(faithjax.InputError, match=named):
        faithjax.load(changed(saved(name), tmp_path, "config.json", **setting), languages="de-en")


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_tokeniser_saved_with_padding_and_truncation_gives_the_same_prompt(side, saved, tmp_path):
    folder = shutil.copytree(saved("gpt2"), tmp_path / "model")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(direction=side, pad_token="<|text|>", length=32)
    tokenizer.enable_truncation(1 if side == "right" else 32)
    tokenizer.save(str(folder / "tokenizer.json"))
    ours = open_model(Request(str(folder), "de-en"))
    expected = transformers.AutoTokenizer.from_pretrained(folder)(f"German: {SOURCE}\nEnglish:")
    assert prompt_ids(ours, SOURCE) == expected.input_ids


def test_a_tokeniser_saved_with_dropout_splits_as_without(saved, opened, tmp_path):
    model = json.loads((saved("gpt2") / "tokenizer.json").read_text())["model"] | {"dropout": 0.9}
    folder = changed(saved("gpt2"), tmp_path, "tokenizer.json", model=model)
    ours = open_model(Request(str(folder), "de-en"))
    assert prompt_ids(ours, SOURCE) == prompt_ids(opened("gpt2"), SOURCE)


@pytest.mark.parametrize("tag", ["<think>", "<thought>", "[THINK]", "<seed:think>"])
def test_a_template_that_opens_reasoning_is_refused_with_a_usable_prompt(tag, saved, tmp_path):
    folder = shutil.copytree(saved("qwen2"), tmp_path / "model")
    template = language_models.CHAT.replace("<think></think>", tag)
    (folder / "chat_template.jinja").write_text(template)
    with pytest.raises(faithjax.InputError, match="its reasoning would be taken") as refusal:
        faithjax.load(folder, languages="de-en")
    (prompt,) = shlex.split(str(refusal.value).partition("--prompt=")[2])
    ours = open_model(Request(str(folder), "de-en", prompt=prompt))
    assert ours.origin["prompt"].endswith(f"assistant\n{tag}\n\n{tag[0]}/{tag[1:]}\n\n")


def test_seed_x_is_asked_with_the_targets_tag_after_the_source(tmp_path):
    folder = language_model(tmp_path / "Seed-X-PPO-7B", "mistral", chat=None)
    ours = open_model(Request(str(folder), "de-eng"))
    text = f"Translate the following German sentence into English:\n{SOURCE} <en>"
    expected = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert prompt_ids(ours, SOURCE) == expected
    assert ours.target.encode("the dog").ids[-1] == 0  # Its end token.
    with pytest.raises(faithjax.InputError, match=r"give --prompt=.*\{source\} <fr>'"):
        faithjax.load(folder, languages="de-en", prefix="In English:")
    with pytest.raises(faithjax.InputError, match="no single tag for 'el'"):
        faithjax.load(folder, languages="de-el")


def test_a_pair_beyond_the_learned_positions_is_refused(saved):
    long = ["der Hund " * 10], ["the dog " * 10]
    with pytest.raises(faithjax.InputError, match="line 1 has more tokens than the model has pos"):
        faithjax.load(saved("gpt2"), languages="de-en").batch(*long)
    skipping = faithjax.load(saved("gpt2"), languages="de-en", skip_long=True)
    assert not skipping.batch(*long).source_mask.any()


@pytest.mark.parametrize(
    ("languages", "asked"),
    [
        ("deu-eng", "German > English (en)"),
        ("de_AT-pt_BR", "German > Portuguese (pt-BR)"),
        ("en-zh_TW", "English > Chinese (zh-Hant)"),
    ],
)
def test_translategemma_gets_the_codes_that_its_template_lists(languages, asked, saved):
    ours = open_model(Request(str(saved("translategemma")), languages))
    assert ours.origin["prompt"] == (
        f"<|start|>user\n{asked}:\n\n\n{{source}}<|end|>\n<|start|>assistant\n"
    )
    assert ours.target.encode("the").ids[-1] == ours.model.end_id == 2


def test_translategemma_refuses_what_its_template_cannot_say(saved):
    with pytest.raises(faithjax.InputError, match=r"no single tag for 'cs'.*m2m100"):
        faithjax.load(saved("translategemma"), languages="cs-en")
    with pytest.raises(faithjax.InputError, match="its own instruction"):
        faithjax.load(saved("translategemma"), languages="de-en", prefix="In English:")


def test_t5gemmas_encoder_reads_the_whole_prompt_and_its_decoder_only_the_reply(opened):
    ours = opened("t5gemma")
    sentence, reply = ours.source.encode(SOURCE), ours.target.encode(TARGET)
    start, end = ours.source.prompt.span(sentence.ids)
    assert text_of(ours, sentence.ids[start:end]) == SOURCE
    assert text_of(ours, sentence.ids[end:]) == "\nassistant\n\n"
    assert [piece.word is not None for piece in sentence.pieces] == [
        start <= place < end for place in range(len(sentence.ids))
    ]
    assert (text_of(ours, reply.ids), reply.ids[-1], ours.model.start_id) == (TARGET, 2, 1)


@pytest.mark.parametrize("ending", ["", " <|text|>"])
def test_a_tuned_t5gemma_takes_a_prefix_and_what_its_tokeniser_adds(ending, saved, tmp_path):
    folder = shutil.copytree(saved("t5gemma_base"), tmp_path / "model")
    made = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    made.post_processor = tokenizers.processors.TemplateProcessing(
        f"<|start|> $A{ending}", None, [("<|start|>", 1), ("<|text|>", 0)]
    )
    made.save(str(folder / "tokenizer.json"))
    ours = open_model(Request(str(folder), "de-en", prefix="der:"))
    assert ours.source.encode(SOURCE).ids == made.encode(f"der: {SOURCE}").ids
    assert ours.target.encode(TARGET).ids == [*made.encode(TARGET, add_special_tokens=False).ids, 0]
