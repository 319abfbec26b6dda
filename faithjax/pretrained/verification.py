"""Running a model both here and in `transformers` or CTranslate2, and measuring the difference."""

import importlib.metadata
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jaxtyping import Array, Float

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.pairs import pair_ids
from faithjax.analysis.translation import make_pairs
from faithjax.errors import InputError
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, target_room, teacher_force
from faithjax.pretrained.converted.folder import is_converted
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.loading import Request, find_repository, load_pretrained
from faithjax.pretrained.reference import Forced, Reference
from faithjax.storage.files import Json

TOLERANCE = 1e-4

USUAL_LOGIT = 25.0
"""Float32 rounds larger logits more coarsely, so their tolerance grows with them."""

PROBABLE = 1e-6
"""The tolerance holds for tokens at least this probable. Float32 rounds the far tail by more."""

_BATCH_TOKENS = 128


def verify(request: Request, sources: Sequence[str]) -> Json:
    """Compares token ids, greedy output, and log-probabilities and attention on that output."""
    if (repository := find_repository(request)) is None:
        raise InputError(
            f"{request.name} is no Hugging Face model and no CTranslate2 folder; "
            "`export` makes the first of a run"
        )
    library, load_peer = _library(repository)
    translator = load_pretrained(repository, request)
    try:
        peer, rules = load_peer(repository, translator), translator.generation
    except Exception as error:  # It raises errors of many kinds.
        reason = " ".join(str(error).split())
        raise InputError(f"{library} cannot load {request.name}: {reason}") from error

    pairs = make_pairs(translator, sources)
    if all(pair.is_empty for pair in pairs):
        raise InputError("there is no sentence to compare")
    lines: Json = {"greedy_output": []}
    gaps = dict.fromkeys(("attention", "log_probs", "all_log_probs"), 0.0)
    tolerance, job = TOLERANCE, Job("verify", _outputs, {}, {}, _BATCH_TOKENS, 1)
    for index, ours in map_ids(translator, job, *pair_ids(pairs)):
        source, target = (side.ids for side in pairs[index])
        if (has_tokens := peer.has_tokens(sources[index], source)) is not None:
            lines["tokens"] = lines.get("tokens", []) + [index + 1] * (not has_tokens)
        limit = rules.max_length or rules.usual_limit(len(source))
        room = target_room(translator.model, len(source))
        if peer.greedy(source, min(limit, room or limit)) != target:
            lines["greedy_output"].append(index + 1)
        theirs, steps = peer.forced(source, target), len(target)
        tolerance = max(tolerance, TOLERANCE * theirs.largest_logit / USUAL_LOGIT)
        log_probs, attention = map(np.asarray, ours)
        attention = peer.shown(attention[:, :, :steps, : len(source)])
        for name, gap in _gaps(log_probs[:steps], attention, theirs).items():
            gaps[name] = max(gaps[name], float(np.nan_to_num(gap, nan=1e30)))
    return {
        "model": translator.origin,
        library: importlib.metadata.version(library),
        "sentences": sum(not pair.is_empty for pair in pairs),
        "largest_difference": gaps,
        "lines_that_differ": {
            name: sorted(numbers) for name, numbers in sorted(lines.items(), reverse=True)
        },
        "tolerance": TOLERANCE,
        "log_prob_tolerance": tolerance,
        "matches": gaps["attention"] <= TOLERANCE
        and gaps["log_probs"] <= tolerance
        and not any(lines.values()),
    }


def _library(repository: Repository) -> tuple[str, Callable[..., Reference]]:
    """The name of the library that runs this kind of folder, and what opens it there."""
    library = "ctranslate2" if is_converted(repository) else "transformers"
    try:
        if library == "ctranslate2":
            from faithjax.pretrained.converted.peer import ConvertedPeer

            return library, ConvertedPeer
        from faithjax.pretrained.peers import load_peer
    except ImportError as error:
        raise InputError(
            f"to compare with {library}, install the extra faithjax[verify]"
        ) from error
    return library, load_peer


def _gaps(
    log_probs: Float[np.ndarray, "target vocabulary"],
    attention: Float[np.ndarray, "layer head target source"],
    theirs: Forced,
) -> dict[str, float]:
    """The largest differences on one sentence."""
    gaps = np.abs(log_probs - theirs.log_probs)
    probable = np.maximum(log_probs, theirs.log_probs) >= np.log(PROBABLE)
    return {
        "attention": np.abs(attention - theirs.attention).max(),
        "log_probs": (gaps * probable).max(),
        "all_log_probs": gaps.max(),
    }


def _outputs(
    model: Model, params: Params, batch: Batch
) -> tuple[Float[Array, "batch target vocabulary"], Float[Array, "batch layer head target source"]]:
    with jax.default_matmul_precision("highest"):  # Accelerators round more by default.
        trace = teacher_force(model, params, batch)
        mass = 1 if trace.source_mass is None else trace.source_mass[..., None]
        return jax.nn.log_softmax(model.logits(params, trace.features)), trace.attention * mass
