"""The training loop of one stage."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from faithjax.analysis.heads import choose_heads, describe_heads
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.progress import progress_bar
from faithjax.text.batching import TrainingSchedule
from faithjax.training.checkpoints import Checkpoints
from faithjax.training.data import TrainingData
from faithjax.training.selection import candidates, has_converged, select
from faithjax.training.stage import Stage
from faithjax.training.step import TrainState, fresh_state, train_step
from faithjax.translator import Translator

_STEPS_PER_LOOK = 10
"""How often the host waits for the device, to show the loss and check that it is finite."""

_log = logging.getLogger(__name__)


def train(
    translator: Translator,
    data: TrainingData,
    stage: Stage,
    folder: Path,
    validate: Callable[[Translator], Json],
) -> Translator:
    """Trains from `translator`, or from the last checkpoint in `folder`.

    Args:
        translator: The starting point.
        data: The training pairs.
        stage: The objective and the regime.
        folder: Where this stage's checkpoints go.
        validate: Gives a checkpoint's `bleu` and `faithfulness`.

    Returns:
        The selected checkpoint, with the validation history under `training`.
    """
    regime = stage.regime
    schedule = TrainingSchedule(
        [len(ids) for ids in data.sources],
        [len(ids) for ids in data.targets],
        tokens=regime.batch_tokens,
        buckets=regime.buckets,
        seed=stage.seed,
    )
    total = regime.total_steps(schedule.steps_per_epoch)
    stage_key = jax.random.fold_in(jax.random.key(stage.seed[0]), stage.seed[1])
    heads = choose_heads(translator, stage.heads)

    def advance(state: TrainState, step: int) -> tuple[TrainState, dict[str, Array]]:
        indices, shape = schedule[step]
        sources, targets, weights = ([column[i] for i in indices] for column in data)
        exempt = [list(row) for row in weights] if stage.exempt_function_words else None
        state, _, figures = train_step(
            translator.model,
            state,
            translator.batch(sources, targets, shape, exempt),
            key=jax.random.fold_in(stage_key, step),
            objective=stage.objective,
            learning_rate=regime.rate(step, total),
            gradient_clip=regime.gradient_clip,
            saliency=regime.saliency,
            heads=heads,
        )
        return state, figures

    with contextlib.closing(Checkpoints(folder)) as checkpoints:
        state, done = fresh_state(translator.params), checkpoints.latest_step() or 0
        history: list[Json] = []
        if done:
            state, history = checkpoints.restore(done, state)
            _log.info("%s: resuming after step %d of %d", stage.name, done, total)

        with progress_bar(stage.name, total=total, unit="step", done=done) as bar:
            for stop in (step for step in regime.checkpoint_steps(total) if step > done):
                if has_converged(history, regime.patience):
                    _log.info("%s: BLEU has stopped rising, so training ends", stage.name)
                    break
                figures = []
                for step in range(history[-1]["step"] if history else 0, stop):
                    state, latest = advance(state, step)
                    if step % _STEPS_PER_LOOK == 0 or step + 1 == stop:
                        bar.set_postfix(loss=f"{_finite(latest['loss'], stage):.3f}", refresh=False)
                    figures.append(latest)
                    bar.update()
                entry = {"step": stop, "epoch": stop / schedule.steps_per_epoch}
                scores = validate(dataclasses.replace(translator, params=state.params))
                history.append({**entry, "train": _means(figures), **scores})
                checkpoints.save(stop, state, history)
                eligible = [entry["step"] for entry in candidates(history, stage.bleu_margin)]
                checkpoints.keep_only([stop, *eligible])
                _log.info("%s: %s", stage.name, _describe(history[-1]))

        chosen = select(history, stage.bleu_margin)
        state, _ = checkpoints.restore(chosen["step"], state)
    _log.info("%s: selected step %d", stage.name, chosen["step"])
    training = {
        "objective": {"name": stage.objective_name, **dataclasses.asdict(stage.objective)},
        "exempt_function_words": stage.exempt_function_words,
        "heads": describe_heads(heads),
        "seed": stage.seed[0],
        "steps": history[-1]["step"],
        "selected_step": chosen["step"],
        "checkpoints": history,
    }
    return dataclasses.replace(translator, params=state.params, training=training)


def _finite(loss: Array, stage: Stage) -> float:
    if not np.isfinite(loss):
        raise InputError(f"{stage.name}: the loss is not finite; try a lower learning rate")
    return float(loss)


def _means(figures: Sequence[dict[str, Array]]) -> dict[str, float]:
    fetched = jax.device_get(figures)
    return {name: float(np.mean([step[name] for step in fetched])) for name in fetched[0]}


def _describe(entry: Json) -> str:
    shares = ", ".join(
        f"{group} {tests['all']:.1%}" for group, tests in entry["faithfulness"].items() if tests
    )
    return (
        f"step {entry['step']}, cross-entropy {entry['train']['cross_entropy']:.3f}, "
        f"validation BLEU {entry['bleu']:.2f}, faithfulness {shares or 'untested'}"
    )
