"""Compares each score method that inseq also has with inseq's, on t5-small.

inseq needs transformers 4, so give it an environment of its own:

    pip install -e . inseq==0.7.1 transformers==4.57.6 torch==2.13.0
    python benchmarks/inseq_agreement.py

It prints the largest differences as JSON, and fails if one is above a thousandth of the largest
score. It also prints how far integrated gradients are from adding up to the gain over a baseline.
"""

import dataclasses
import importlib.metadata
import json
import sys
from typing import Any

import inseq
import jax
import numpy as np

import faithjax

MODEL = "google-t5/t5-small"
PREFIX = "translate English to German: "
SOURCE, TARGET, CONTRAST = "The dog sleeps.", "Der Hund schläft.", "Die Hund schläft."
STEPS = 50
TOLERANCE = 1e-3


def main() -> int:
    model = faithjax.load(MODEL, languages="en-de")
    batch, other = model.batch([SOURCE], [TARGET]), model.batch([SOURCE], [CONTRAST])
    peer = inseq.load_model(MODEL, "saliency", model_kwargs={"attn_implementation": "eager"})
    # inseq's baseline also replaces the task prefix.
    batch = dataclasses.replace(batch, perturbable=batch.source != model.model.end_id)

    def ours(*methods: str, **options: Any) -> dict[str, Any]:
        def run(params: Any) -> dict[str, Any]:
            key = jax.random.key(0)
            return faithjax.attribute(model.model, params, batch, methods, key=key, **options)

        return jax.tree.map(lambda array: np.asarray(array[0]), jax.jit(run)(model.params))

    def theirs(method: str, **options: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Source and prefix scores as [target, position, ...], for the log-probability."""
        if method != "attention":
            options["attributed_fn_args"] = {"logprob": True, **options.pop("contrast", {})}
        output = peer.attribute(PREFIX + SOURCE, TARGET, method, show_progress=False, **options)
        (found,) = output.sequence_attributions
        source, prefix = found.source_attributions, found.target_attributions
        if prefix is not None:  # Its first position is the start token.
            prefix = np.nan_to_num(prefix.numpy().swapaxes(0, 1))[:, 1:]
        return source.numpy().swapaxes(0, 1), prefix

    plain = ours("attention", "saliency", "li", "contrastive", prefix=True, foils=other.target)
    path = ours("integrated_gradients", steps=STEPS, baseline_id=peer.tokenizer.unk_token_id)
    product, product_prefix = theirs("input_x_gradient", attribute_target=True)
    assert product_prefix is not None
    contrast = {"contrast_targets": CONTRAST, "contrast_force_inputs": True}
    difference, _ = theirs(
        "input_x_gradient", attributed_fn="contrast_prob_diff", contrast=contrast
    )
    pairs = {
        "attention": (plain["attention"].signed, theirs("attention")[0][:, :, -1].mean(-1)),
        "saliency": (plain["saliency"].signed, product.sum(-1)),
        "saliency of the prefix": (plain["saliency"].prefix, product_prefix.sum(-1)),
        "li": (plain["li"].signed, theirs("saliency")[0].mean(-1)),
        # After the first token, inseq would also switch to the contrast's own prefix.
        "contrastive": (plain["contrastive"].signed[:1], difference[:1].sum(-1)),
        "integrated_gradients": (
            path["integrated_gradients"].signed,
            theirs("integrated_gradients", n_steps=STEPS)[0].sum(-1),
        ),
    }
    gaps = {
        name: {"difference": float(np.abs(a - b).max()), "largest": float(np.abs(b).max())}
        for name, (a, b) in pairs.items()
    }
    versions = {name: importlib.metadata.version(name) for name in ("inseq", "transformers")}
    errors = {f"inseq's baseline, {STEPS} steps": path["integrated_gradients"].error}
    for steps in (STEPS, 4 * STEPS, 20 * STEPS):
        (record,) = model.attribute(
            [SOURCE], [TARGET], methods=["integrated_gradients"], steps=steps
        )
        errors[f"our baseline, {steps} steps"] = record["integration_error"]
    largest = {name: float(np.abs(error).max()) for name, error in errors.items()}
    print(
        json.dumps({"versions": versions, "methods": gaps, "integration_error": largest}, indent=1)
    )
    return any(not gap["difference"] <= TOLERANCE * gap["largest"] for gap in gaps.values())


if __name__ == "__main__":
    sys.exit(int(main()))
