"""What a user asks for in naming a model."""

from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.pretrained.languages import Languages
from faithjax.runtime.capacity import Holding


class Request(NamedTuple):
    """The flags of these names. `name` is `--model`, and `holding` has `--dtype` and `--shard`."""

    name: str
    languages: Languages = None
    revision: str | None = None
    prefix: str | None = None
    prompt: str | None = None
    prompt_scores: bool = False
    holding: Holding = Holding()
    tokenizer: str | tuple[str, ...] | None = None

    def refuse_prompt(self) -> None:
        if self.prompt is not None or self.prompt_scores:
            raise InputError(
                f"--prompt and --prompt_scores are for language models, and {self.name} "
                "is an encoder-decoder; give the text before its source as --prefix"
            )

    def refuse_tokenizer(self) -> None:
        if self.tokenizer is not None:
            raise InputError(
                f"--tokenizer is for CTranslate2 folders, and {self.name} has its own; leave it out"
            )
