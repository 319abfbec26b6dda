"""Running a checkpoint both here and in `transformers`, and measuring the difference."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.pairs import pair_ids
from faithjax.analysis.translation import length_limit, make_pairs
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.models.interface import Model, Params, teacher_force
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task
from faithjax.pretrained.loading import Request, find_repository, load_pretrained
from faithjax.text.cleaning import clean_line

TOLERANCE = 1e-4

PROBABLE = 1e-6
"""The tolerance holds for tokens at least this probable. Float32 rounds the far tail by more."""

_BATCH_TOKENS = 128


def verify(request: Request, sources: Sequence[str]) -> Json:
    """Compares token ids, greedy output, and log-probabilities and attention on that output."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise InputError(
            "to compare with transformers, install the extra faithjax[verify]"
        ) from error
    if (repository := find_repository(request)) is None:
        raise InputError(f"{request.name} is no Hugging Face model; `export` makes one of a run")
    translator = load_pretrained(repository, request)
    task = Task(*((translator.origin or {})[field] for field in Task._fields))
    try:
        peer, tokenizer = _load_peer(transformers, repository, task)
    except Exception as error:  # It raises errors of many kinds.
        raise InputError(f"transformers cannot load {request.name}: {error}") from error
    generation, context = translator.generation, list(translator.generation.context)
    options: Json = {"num_beams": 1, "do_sample": False, "length_penalty": 1.0}
    if len(context) > 1:
        options["forced_bos_token_id"] = context[1]
    if not generation.max_length:
        options["forced_eos_token_id"] = None
    # Marian's tag is part of the text, and the other families' tokenisers add their own.
    lead = f"{'' if task.target_tag else task.source_tag or ''} {task.prefix}"

    pairs = make_pairs(translator, sources)
    if all(pair.is_empty for pair in pairs):
        raise InputError("there is no sentence to compare")
    lines: Json = {"tokens": [], "greedy_output": []}
    gaps = dict.fromkeys(("attention", "log_probs", "all_log_probs"), 0.0)
    job = Job("verify", _outputs, {}, {}, _BATCH_TOKENS, 1)
    for index, ours in map_ids(translator, job, *pair_ids(pairs)):
        source, target = (side.ids for side in pairs[index])
        if tokenizer(clean_line(f"{lead} {sources[index]}", gaps=True))["input_ids"] != source:
            lines["tokens"].append(index + 1)
        limit = (generation.max_length or length_limit(len(source))) + len(context) - 1
        with torch.no_grad():
            ids = torch.tensor([source])
            mask = torch.ones_like(ids)
            output = peer.generate(ids, attention_mask=mask, max_new_tokens=limit, **options)
            inputs = torch.tensor([context + target[:-1]])
            theirs = peer(ids, mask, decoder_input_ids=inputs, output_attentions=True)
        if output[0, len(context) :].tolist() != target:
            lines["greedy_output"].append(index + 1)
        log_probs = theirs.logits[0, -len(target) :].double().log_softmax(-1).numpy()
        attention = torch.cat(theirs.cross_attentions)[:, :, -len(target) :].numpy()
        for name, gap in _gaps(ours, log_probs, attention).items():
            gaps[name] = max(gaps[name], float(np.nan_to_num(gap, nan=1e30)))
    return {
        "model": translator.origin,
        "transformers": transformers.__version__,
        "sentences": sum(not pair.is_empty for pair in pairs),
        "largest_difference": gaps,
        "lines_that_differ": {name: sorted(numbers) for name, numbers in lines.items()},
        "tolerance": TOLERANCE,
        "matches": max(gaps["attention"], gaps["log_probs"]) <= TOLERANCE
        and not any(lines.values()),
    }


def _gaps(
    ours: tuple[Array, Array],
    log_probs: Float[np.ndarray, "target vocabulary"],
    attention: Float[np.ndarray, "layer head target source"],
) -> dict[str, float]:
    """The largest differences on one sentence, of which `ours` has a padded form."""
    steps, length = attention.shape[2:]
    own_log_probs, own_attention = map(np.asarray, ours)
    gaps = np.abs(own_log_probs[:steps] - log_probs)
    probable = np.maximum(own_log_probs[:steps], log_probs) >= np.log(PROBABLE)
    return {
        "attention": np.abs(own_attention[:, :, :steps, :length] - attention).max(),
        "log_probs": (gaps * probable).max(),
        "all_log_probs": gaps.max(),
    }


def _load_peer(transformers: Any, repository: Repository, task: Task) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = (
        {"src_lang": task.source_tag.strip("_")} if task.source_tag and task.target_tag else {}
    )
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        repository.folder, attn_implementation="eager", dtype="float32"
    )
    return model.eval(), transformers.AutoTokenizer.from_pretrained(repository.folder, **options)


def _outputs(
    model: Model, params: Params, batch: Batch
) -> tuple[Float[Array, "batch target vocabulary"], Float[Array, "batch layer head target source"]]:
    with jax.default_matmul_precision("highest"):  # Accelerators round more by default.
        trace = teacher_force(model, params, batch)
        return jax.nn.log_softmax(model.logits(params, trace.features)), trace.attention
