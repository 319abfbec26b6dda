"""inseq's `attribute-context`, set up as in Sarti et al. (2024), with results in our form."""

from collections.abc import Sequence
from typing import Any

from benchmarks.speed.peer_inseq import MODEL, PREFIX


def attribute_context(rows: Sequence[dict[str, Any]]) -> list[list[dict[str, Any]] | None]:
    """Each row's spans, or None where inseq fails. A word has the sum of its tokens' scores."""
    import inseq
    from inseq.commands.attribute_context.attribute_context import (
        AttributeContextArgs,
        attribute_context_with_model,
    )

    model = inseq.load_model(MODEL, "saliency")
    model.model.requires_grad_(False).get_input_embeddings().requires_grad_(True)

    def placed(text: str) -> list[tuple[int, int]]:
        found = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        return found["offset_mapping"]

    def words(text: str, scores: Sequence[float] | None) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        for (start, end), score in zip(placed(text), scores or (), strict=False):
            if found and start <= found[-1]["end"] and not text[start].isspace():
                found[-1] |= {"end": end, "score": found[-1]["score"] + score}
            else:
                found.append({"start": start, "end": end, "score": score})
        return found

    def spans(row: dict[str, Any]) -> list[dict[str, Any]] | None:
        arguments = AttributeContextArgs(
            model_name_or_path=MODEL,
            input_context_text=row["src_context"],
            input_current_text=row["src"],
            input_template=PREFIX + "{context} {current}",
            contextless_input_current_text=PREFIX + "{current}",
            output_context_text=row["tgt_context"],
            output_current_text=row["tgt"],
            attributed_fn="contrast_prob_diff",
            show_viz=False,
        )
        try:
            found = attribute_context_with_model(arguments, model).cci_scores
        except (ValueError, IndexError):
            return None
        tokens = placed(row["tgt"])
        return [
            {
                "start": tokens[span.cti_idx][0],
                "end": tokens[span.cti_idx][1],
                "source_context": words(row["src_context"], span.input_context_scores),
                # With T5, inseq 0.7.1 gives the start token's score first, and so each one late.
                "target_context": words(row["tgt_context"], span.output_context_scores[1:]),
            }
            for span in found
            if span.cti_idx < len(tokens)
        ]

    return list(map(spans, rows))
