"""The flags for score methods and for reference links."""

import argparse
from typing import Any

from faithjax.text.words import WORD_SPLITS

METHODS_HELP = (
    "aligner, attention, smoothed_attention, shifted_attention, norm_attention, "
    "attention_gradient, li, li_smoothgrad, saliency, smoothgrad, integrated_gradients, "
    "contrastive or occlusion"
)


def add_words_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--words",
        choices=WORD_SPLITS,
        default="whitespace",
        help="what links count: your own tokens (default), punctuation apart, or characters",
    )


def add_method_flags(parser: argparse.ArgumentParser) -> None:
    add_words_flag(parser)
    parser.add_argument("--aligner", help="a file from `calibrate` (default: the model's own)")
    parser.add_argument("--threshold", type=float, help="the aligner links above this probability")
    parser.add_argument("--heads", help="those that the attention methods read, such as 0,2.1")
    parser.add_argument("--samples", type=int, default=30, help="noisy copies (default: 30)")
    parser.add_argument("--sigma", type=float, default=0.15, help="the noise (default: 0.15)")
    parser.add_argument(
        "--noise",
        choices=("range", "robust"),
        help="what sigma is a share of (default: range, and robust for a pretrained model)",
    )
    parser.add_argument(
        "--steps", type=int, default=50, help="of integrated gradients (default: 50)"
    )


def method_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("beam", "words", "aligner", "threshold", "heads", "samples", "sigma", "noise", "seed")
    return {name: getattr(flags, name) for name in (*names, "steps")}


def add_score_flags(parser: argparse.ArgumentParser) -> None:
    add_method_flags(parser)
    parser.add_argument(
        "--target_prefix",
        action="store_true",
        help="gradient methods also score the earlier target pieces, in the records",
    )
    parser.add_argument("--reverse_model", help="one of the other direction, to symmetrise with")
    parser.add_argument("--reverse_prefix", help="--prefix for that model")
    parser.add_argument("--reverse_aligner", help="--aligner for that model")


def score_options(flags: argparse.Namespace) -> dict[str, Any]:
    more = {name: getattr(flags, name) for name in ("target_prefix", "reverse_aligner")}
    return method_options(flags) | more


def add_reference_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--gold", help="i-j is a sure link, ipj or i?j a possible one")
    parser.add_argument(
        "--gold_base",
        type=int,
        choices=(0, 1),
        help="what the gold links count from; needed unless the files prove it",
    )
    parser.add_argument("--swap_gold", action="store_true", help="gold has the target word first")
    parser.add_argument("--forward", help="instead, a statistical aligner's source-target links")
    parser.add_argument("--backward", help="and its target-source links")


def reference_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("gold", "gold_base", "swap_gold", "forward", "backward", "encoding")
    return {name: getattr(flags, name) for name in names}
