"""A converted model as CTranslate2 runs it, in float32 on the CPU."""

from typing import Any

import ctranslate2
import numpy as np
import scipy.special
from jaxtyping import Float

from faithjax.pretrained.converted.binary import FILE, Variables
from faithjax.pretrained.converted.folder import Folder
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.reference import Forced, Reference
from faithjax.storage.translator import Translator
from faithjax.tokenization.words import SIDES


class ConvertedPeer(Reference):
    """It is given our tokens as text, less those that its config tells it to add itself."""

    def __init__(self, repository: Repository, translator: Translator) -> None:
        folder = Folder.of(repository)
        config, variables = folder.config(), Variables(folder.model.folder / FILE)
        self._model = ctranslate2.Translator(str(folder.model.folder), compute_type="float32")
        self._sources, self._targets = map(folder.vocabulary, SIDES)
        self._ids = {token: index for index, token in reversed(list(enumerate(self._targets)))}
        self._inside = slice(int(config.add_source_bos), -1 if config.add_source_eos else None)
        self._rules = translator.generation
        given = [self._targets[index] for index in self._rules.context]
        # Without a start token in the config, the first of the prefix is one, and is not output.
        self._prefix = given if config.decoder_start_token is None else given[1:]
        self._skipped = len(given) - 1
        self._layer = int(variables.scalar("decoder/alignment_layer"))
        self._heads = int(variables.scalar("decoder/alignment_heads")) or None

    def greedy(self, source: list[int], limit: int) -> list[int]:
        found = self._search(source, [], limit, min_decoding_length=self._rules.min_length)
        return [self._ids[token] for token in found.hypotheses[0][self._skipped :]]

    def forced(self, source: list[int], target: list[int]) -> Forced:
        options = {"min_decoding_length": 0, "return_logits_vocab": True, "return_attention": True}
        found = self._search(source, target[:-1], len(target), **options)
        logits = np.array([np.asarray(row) for row in found.logits[0]], float)[self._skipped :]
        attention = np.array(found.attention[0])[None, None, self._skipped :]
        return Forced(
            scipy.special.log_softmax(logits, -1), attention, float(abs(logits.max(-1)).max())
        )

    def shown(
        self, attention: Float[np.ndarray, "layer head target source"]
    ) -> Float[np.ndarray, "1 1 target inside"]:
        """It returns only the mean of its alignment heads."""
        return attention[self._layer, : self._heads, :, self._inside].mean(axis=0)[None, None]

    def _search(self, source: list[int], start: list[int], limit: int, **options: Any) -> Any:
        (found,) = self._model.translate_batch(
            [[self._sources[index] for index in source[self._inside]]],
            [self._prefix + [self._targets[index] for index in start]],
            beam_size=1,
            max_input_length=0,
            max_decoding_length=self._skipped + limit,
            return_end_token=True,
            **options,
        )
        return found
