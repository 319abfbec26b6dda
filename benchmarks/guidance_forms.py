"""Tries three forms of the saliency term on Multi30k's validation set, and prints their table.

    python -m benchmarks.guidance_forms $DATA/multi30k MODEL forms.json

MODEL was fine-tuned with `all`. Each form goes on from it with `all` and that term, on the same
batches. The output keeps the forms that it has already.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

import faithjax
from faithjax.attribution.case import Matrix, normalized
from faithjax.attribution.guidance import Sample, guidance_loss, sample_saliency
from faithjax.cli.allocator import reuse_freed_memory
from faithjax.config import load_config
from faithjax.experiment import inputs
from faithjax.experiment.plan import make_plan
from faithjax.files import Json, read_json, write_json
from faithjax.report.method_tables import share_with_interval
from faithjax.report.tables import Table, percent
from faithjax.training.loop import Trainer

SENTENCES = 400
SETTINGS = {"finetune.steps": "200", "finetune.buckets": "2", "finetune.warmup_steps": "10"}
TRIALS = {"none": (0.0, 0), "cross_entropy": (0.3, 2), "overlap": (0.5, 2), "mutual": (0.5, 1)}
"""Each form's weight, and the tokens that it draws from a sentence."""


def _overlap(sample: Sample, support: Array, attention: Matrix) -> Float[Array, ""]:
    common = jnp.sum(normalized(support) * sample.rows(attention), axis=-1)
    return -jnp.sum(sample.weights * support.any(axis=-1) * jnp.log(common + 1e-3))


def overlap(
    model: Any, params: Any, batch: Any, attention: Matrix, keys: Array, **options: Any
) -> Float[Array, ""]:
    """-log Σ q · α, which lets attention stay sharp on any one of the salient words."""
    sample = sample_saliency(model, jax.lax.stop_gradient(params), batch, keys, **options)
    return _overlap(sample, jnp.maximum(sample.saliency, 0), attention)


def mutual(
    model: Any, params: Any, batch: Any, attention: Matrix, keys: Array, **options: Any
) -> Float[Array, ""]:
    """The same for squared saliency, which is differentiated too and so moves towards attention."""
    sample = sample_saliency(model, params, batch, keys, **options)
    return _overlap(sample, sample.saliency**2, attention)


FORMS = {"cross_entropy": guidance_loss, "overlap": overlap, "mutual": mutual}


def try_form(form: str, data: Path, model: str) -> Json:
    settings = {**SETTINGS, "data.dir": str(data), "init": model, "runs": "all"}
    config = load_config("configs/multi30k.py:de-en", settings)
    corpus, (stage,) = inputs.load_corpus(config), make_plan(config, "experiment").runs
    translator, pairs = inputs.starting_point(config, corpus)
    weight, tokens = TRIALS[form]
    objective = dataclasses.replace(stage.objective, guidance_weight=weight, guided_tokens=tokens)
    trainer = Trainer(translator, pairs, dataclasses.replace(stage, objective=objective))
    jax.clear_caches()  # They hold the step of the form before.
    with mock.patch("faithjax.one_step.guidance_loss", FORMS.get(form)):
        state = trainer.start()
        for step in range(trainer.total):
            state, _ = trainer.advance(state, step)

    trained = faithjax.TextModel(dataclasses.replace(translator, params=state.params), form)
    sources, references = (side[:SENTENCES] for side in corpus.splits["valid"][:2])
    stress = trained.stress(sources, references=references, unseen=False).summary
    scores = trained.evaluate(
        sources, methods=["attention", "occlusion"], erasure_tokens=0, words="auto"
    ).summary
    return {
        "weight": weight,
        "tokens": tokens,
        "bleu": stress["bleu"],
        "faithfulness": {group: tests["all"] for group, tests in stress["faithfulness"].items()},
        "entropy": stress["entropy"]["mean"],
        "agreement": scores["agreement"]["attention"],
    }


def table(results: Json) -> Table:
    rows = [
        [
            form,
            *(str(own[key]) for key in ("weight", "tokens")),
            f"{own['bleu']:.1f}",
            *(percent(own["faithfulness"][group]) for group in ("content", "function")),
            share_with_interval(own["agreement"]["overall"]),
        ]
        for form, own in results["forms"].items()
    ]
    header = ["Form", "Weight", "Tokens", "BLEU", "All, content", "All, function"]
    title = (
        f"Forms of the saliency term, on the model's output for {SENTENCES} validation sentences"
    )
    return Table(title, [*header, "Agrees with occlusion"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("output", type=Path)
    flags = parser.parse_args()
    reuse_freed_memory()
    results = read_json(flags.output) if flags.output.exists() else {"forms": {}}
    for form in TRIALS:
        if form not in results["forms"]:
            results["forms"][form] = try_form(form, flags.data, flags.model)
            write_json(flags.output, results)
    print(table(results).markdown())


if __name__ == "__main__":
    main()
