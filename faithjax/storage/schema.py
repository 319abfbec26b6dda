"""The format of a record. docs/files.md explains the keys at its top, and this file the rest.

A key that is not required is one that only some commands, options or models write.
"""

import sys
from typing import Annotated, Any, NotRequired, TypeAlias, TypedDict

from msgspec import Meta

Number: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Index: TypeAlias = Annotated[int, Meta(ge=0)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**31)]
Matrix: TypeAlias = list[list[Number]]
IndexPair: TypeAlias = Annotated[list[int], Meta(min_length=2, max_length=2)]


class Word(TypedDict):
    text: str
    start: int
    end: int


class Piece(Word):
    """One of the model's tokens, with the indices of the `words` that it overlaps.

    A prompt's tokens and the end token overlap none. An `unknown` token has the `text` that the
    model could not read. A `copied` one is a pointer's unknown token, spelt as in the source.
    """

    id: NotRequired[int]  # A user's own records need none to be shown.
    words: list[Index]
    unknown: NotRequired[bool]
    copied: NotRequired[bool]


class Side(TypedDict):
    """A source or a target. `span` is the range of input positions that the source itself fills."""

    text: str
    pieces: list[Piece]
    words: list[Word]
    span: NotRequired[IndexPair]


class Said(TypedDict):
    """A token that the model would say. `rare` and `unknown` stand only where they are true.

    `explain` adds the whole `word` where the token only begins one.
    """

    id: int
    text: str
    word: NotRequired[str]
    rare: NotRequired[bool]
    unknown: NotRequired[bool]


class Outcome(TypedDict):
    """One test of one token.

    A perturbation has the most probable `token` under it with its `probability`, and the `drop` in
    the examined token's probability. The paper's three tests also have the perturbed `attention`.
    `all`, `agreement` and `occlusion` have only `passed`. `steering` has its `partner`, a target
    position, and what the model `said`.
    """

    passed: bool
    token: NotRequired[Said]
    probability: NotRequired[Number]
    drop: NotRequired[Number]
    attention: NotRequired[list[Number]]
    partner: NotRequired[Index]
    said: NotRequired[Said]


Token = TypedDict(
    "Token",
    {
        "log_prob": Number,
        "predicted": Said,
        "class": str,
        "stop": bool,
        "pos": str | None,
        "peak": Index,
        "entropy": Number,
        "normalized_entropy": Number,
        "fixed_weight": Number,
        "source_mass": NotRequired[Number],
        "tests": dict[str, Outcome],
    },
)


class HeadEffects(TypedDict):
    """As [layer][head], sums over the sentence's tested tokens."""

    changed: list[list[int]]
    drop: Matrix


class Link(TypedDict):
    """A link between the words of these indices."""

    source: int
    target: int
    confidence: Number


class Gold(TypedDict):
    """Human links, as [source word, target word]."""

    sure: list[IndexPair]
    possible: list[IndexPair]


class Reference(TypedDict):
    """`bleu` has the sentence's ten counts for BLEU. `runs_on` is about the translation."""

    text: str
    bleu: Annotated[list[Count], Meta(min_length=10, max_length=10)]
    runs_on: NotRequired[bool]


class PrefixScores(TypedDict):
    """Each target token's scores for those before it, and the source's share of all its scores."""

    scores: Matrix
    source_share: list[Number]


class Foil(TypedDict):
    """The token that a target token was contrasted with.

    If it was `given` by --contrast, `text` is the whole word and `id` its first subword.
    """

    id: int
    text: str
    given: NotRequired[bool]


class Wording(TypedDict):
    text: str
    ids: list[int]
    log_prob: Number
    probability: Number
    unknown: bool


class Contrast(TypedDict):
    """A place where two translations differ.

    `pieces` is its range in the target, and `difference` is the target's log-probability less the
    foil's. `scores` and `word_scores` are the saliency of that, by source token and source word.
    """

    pieces: IndexPair
    target: Wording
    foil: Wording
    difference: Number
    scores: list[Number]
    word_scores: list[Number]


class Examined(Word):
    """A span of the target that was explained as a whole. `pieces` is its range of tokens.

    With a `foil`, `difference` is the span's log-probability less the foil's.
    """

    pieces: IndexPair
    log_prob: Number
    probability: Number
    foil: NotRequired[Wording]
    difference: NotRequired[Number]


class Cue(Word):
    score: Number


class PromptScores(TypedDict):
    """What the model read before the source, with scores by method for its `ids` and `words`."""

    text: str
    ids: list[int]
    words: list[Word]
    scores: dict[str, list[Number]]
    word_scores: dict[str, list[Number]]


class Change(Cue):
    """Source words that stand as `other` in the other source."""

    other: str


class SourceContrast(TypedDict):
    """The focus under another source. `difference` is how much of what is explained it loses."""

    text: str
    log_prob: Number
    probability: Number
    difference: Number
    changes: list[Change]


class Focus(Examined):
    """By method, `scores` for each source token and `word_scores` for each source word.

    `target_prefix` has those of the target's earlier tokens.
    """

    scores: dict[str, list[Number]]
    word_scores: dict[str, list[Number]]
    prompt: NotRequired[PromptScores]
    target_prefix: NotRequired[dict[str, list[Number]]]
    source_contrast: NotRequired[SourceContrast]


class ContextSpan(Examined):
    """A span with the scored words of all that the model had read. `target` has those before it."""

    gain: Number
    log_prob_without: Number
    source_context: list[Cue]
    target_context: list[Cue]
    source: list[Cue]
    target: list[Cue]
    prompt: list[Cue]


class Context(TypedDict):
    """The texts that the cues' offsets refer to, and each target word's gain in log p."""

    method: str
    source: str
    target: str
    prompt: str
    gains: list[Number]
    spans: list[ContextSpan]


class Weight(TypedDict):
    """A source word and its attention under an edit, which is 0 if it is hidden."""

    word: Index
    text: str
    weight: Number


class Likely(TypedDict):
    text: str
    probability: Number


class Edit(TypedDict):
    """The edit of output `word`, where `text` stood.

    `pieces` is the range that it steered in the new translation, and `likeliest` the words there.
    """

    word: Index
    text: str
    sources: list[Weight]
    pieces: IndexPair
    likeliest: list[Likely]


class Steering(TypedDict):
    before: str
    after: str
    heads: str
    edits: list[Edit]


class Pointed(Likely):
    """The `word` that the model says when pointed at a source word. `text` is the whole output."""

    word: str


class Erasure(TypedDict):
    """The tested target positions, and by method their `comprehensiveness` and `sufficiency`."""

    pieces: list[Index]
    methods: dict[str, dict[str, list[Number]]]


class Agreement(TypedDict):
    """The compared target positions, their word classes, and by method whether each agrees."""

    pieces: list[Index]
    classes: list[str]
    methods: dict[str, list[bool]]


Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]


class Marked(TypedDict):
    """The characters of the `source` or the `target` for which a small fault is flagged."""

    flag: str
    side: str
    start: Index
    end: Index
    code: NotRequired[str]  # An inline element of TMX or XLIFF, which the text lacks.


class Check(TypedDict):
    """The sentence's two scores, and the `flags` of those above the threshold and of its `marks`.

    `hallucinated` is by target word and `omitted` by source word. `log_probs` is by word, under the
    side that the model writes: `target` or `source`.
    """

    hallucination: Share
    omission: Share
    hallucinated: list[Share]
    omitted: list[Share]
    log_probs: dict[str, list[Number]]
    flags: list[str]
    marks: NotRequired[list[Marked]]


class Span(TypedDict):
    """A tag or labelled span, as [start, end] in the record's texts, which have no markup."""

    label: str
    source: IndexPair
    target: IndexPair
    confidence: Share
    placed: bool


class Sentences(TypedDict):
    """Sentences that translate each other, as [start, end]. A missing partner's range is empty."""

    source: IndexPair
    target: IndexPair


class Findings(TypedDict, total=False):
    """The keys that the probes write."""

    cut: bool
    loops: bool
    reference: Reference
    tokens: list[Token]
    no_word: list[Share]
    by_head: dict[str, HeadEffects]
    attention_by_head: list[list[Matrix]]
    scores: dict[str, Matrix]
    word_scores: dict[str, Matrix]
    links: dict[str, list[Link]]
    gold: Gold
    target_prefix: dict[str, PrefixScores]
    integration_error: list[Number]
    foils: list[Foil]
    contrasts: list[Contrast]
    focus: Focus
    context: Context
    steering: Steering
    pointing: list[list[Pointed | None]]
    erasure: Erasure
    agreement: Agreement
    check: Check
    spans: list[Span]


class Record(Findings):
    format_version: int
    line: int
    settings: dict[str, Any]
    source: Side
    target: Side
    sentences: NotRequired[list[Sentences]]
    id: NotRequired[str]
