"""Keyword arguments that several methods of `TextModel` share."""

from typing import TypedDict

from faithjax.alignment.aligner import Aligner
from faithjax.files import PathLike


class ScoreOptions(TypedDict, total=False):
    """How to score and link.

    Attributes:
        beam: The beam with which the model translates, if no targets are given. By default 1.
        words: What links count: `whitespace` (the default), `auto` or `chars`.
        swap: The model translates from the targets' language into the sources'.
        aligner: For the method `aligner`, a calibration or its file. By default the one in the
            model's folder, or else a fixed rule.
        threshold: The probability above which that method links, in place of its own.
        heads: The heads that the attention methods read, such as `"0,2.1"` or `"all"`.
        samples: The number of noisy copies for the smoothed methods. By default 30.
        sigma: Their noise, as a share of the scale of a sentence's embeddings. By default 0.15.
        noise: That scale: `range`, or `robust`, which is the default for a pretrained model.
        seed: Seeds the random draws. By default 0.
        steps: The points on the path of `integrated_gradients`. By default 50.
        target_prefix: Whether the gradient methods also score the earlier target pieces.
    """

    beam: int
    words: str
    swap: bool
    aligner: Aligner | PathLike | None
    threshold: float | None
    heads: str | None
    samples: int
    sigma: float
    noise: str | None
    seed: int
    steps: int
    target_prefix: bool


class ReferenceOptions(TypedDict, total=False):
    """Where the links to score against are.

    Attributes:
        gold: A file with a line for each sentence: `i-j` is a sure link and `ipj` a possible one.
        gold_base: What its links count from, 0 or 1. Needed unless the links prove it.
        swap_gold: Its links have the target word first.
        forward: In place of `gold`, a statistical aligner's source-target links.
        backward: Its target-source links. Links in both files are sure, and the others possible.
        encoding: Of those files.
    """

    gold: PathLike | None
    gold_base: int | None
    swap_gold: bool
    forward: PathLike | None
    backward: PathLike | None
    encoding: str


class EvaluationOptions(ScoreOptions, ReferenceOptions, total=False):
    """Both kinds."""
