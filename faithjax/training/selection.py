"""Which checkpoint to keep (Moradi et al., 2021, section 5.1)."""

from collections.abc import Sequence

from faithjax.files import Json


def candidates(history: Sequence[Json], bleu_margin: float) -> list[Json]:
    """The checkpoints within the margin of the best validation BLEU.

    The best can only rise, so a checkpoint that is no candidate will never become one.
    """
    best = max((entry["bleu"] for entry in history), default=0)
    return [entry for entry in history if entry["bleu"] >= best - bleu_margin]


def select(history: Sequence[Json], bleu_margin: float) -> Json:
    """The most faithful candidate. A tie goes to the higher BLEU, and then to the later step."""

    def merit(entry: Json) -> tuple[float, float, int]:
        return entry["faithfulness"]["overall"].get("all", 0.0), entry["bleu"], entry["step"]

    return max(candidates(history, bleu_margin), key=merit)


def selected(training: Json) -> Json:
    """The entry of the checkpoint that a finished stage kept."""
    return next(own for own in training["checkpoints"] if own["step"] == training["selected_step"])


def has_converged(history: Sequence[Json], patience: int) -> bool:
    """Whether the last `patience` checkpoints brought no better BLEU. Never, with patience 0."""
    scores = [entry["bleu"] for entry in history]
    return 0 < patience < len(scores) and max(scores[-patience:]) <= max(scores[:-patience])
