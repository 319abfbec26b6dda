"""A checkpoint as `transformers` runs it."""

from typing import Any

import torch
import transformers

from faithjax.models.interface import end_ids
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task
from faithjax.pretrained.prompts import CHAT_SETTINGS, SOURCE, user_turn
from faithjax.pretrained.reference import Forced, Reference
from faithjax.storage.files import Json
from faithjax.storage.translator import Translator

_GREEDY = {"num_beams": 1, "do_sample": False, "length_penalty": 1.0}
_UNRULED = {"repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}


class Peer(Reference):
    def __init__(self, kind: Any, repository: Repository, translator: Translator) -> None:
        origin = translator.origin or {}
        self._task = task = Task(**{key: origin[key] for key in Task._fields if key in origin})
        self._ours: Any = translator.model
        self._rules = translator.generation
        tag = task.source_tag or ""
        # Marian's tag is part of the text. The other families' tokenisers add theirs.
        self._text_tag = tag if tag.startswith(">>") else ""
        options = {"src_lang": tag.strip("_")} if tag and not self._text_tag else {}
        # SMaLL-100's tokeniser is not in transformers. It is M2M100's, given the target's tag.
        reader = transformers.M2M100Tokenizer if tag[:2] == "__" else transformers.AutoTokenizer
        self._tokenizer = reader.from_pretrained(repository.folder, **options)
        self._model = kind.from_pretrained(
            repository.folder, attn_implementation="eager", dtype="float32"
        )
        self._model.eval().requires_grad_(False)

    def _prompt_ids(self, line: str) -> list[int]:
        """All that a prompted model reads of the user's raw line."""
        text, options = self._task.prompt.replace(SOURCE, line), {}
        if self._task.message:
            chat = [user_turn(self._task, line)]
            text = self._tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, tokenize=False, **CHAT_SETTINGS
            )
        if self._task.message or text.startswith(self._tokenizer.bos_token or "\0"):
            options = {"add_special_tokens": False}
        return self._tokenizer(text.rstrip(" "), **options)["input_ids"]

    def _generate(self, given: list[int], **options: Any) -> list[int]:
        ids = torch.tensor([given])
        output = self._model.generate(
            ids, attention_mask=torch.ones_like(ids), **_GREEDY, **options
        )
        return output[0].tolist()


class _EncoderDecoder(Peer):
    def has_tokens(self, line: str, source: list[int]) -> bool:
        text = " ".join([*filter(None, (self._text_tag, self._task.prefix.strip())), line])
        return self._tokenizer(text)["input_ids"] == source

    def greedy(self, source: list[int], limit: int) -> list[int]:
        start, *forced = self._rules.context
        options: Json = {"decoder_start_token_id": start, "max_new_tokens": limit + len(forced)}
        options["forced_bos_token_id"] = forced[0] if forced else None
        if not self._rules.max_length:
            options["forced_eos_token_id"] = None
        return self._generate(source, **options)[1 + len(forced) :]

    def forced(self, source: list[int], target: list[int]) -> Forced:
        given = self._rules.context or [self._ours.start_id]
        ids, inputs = torch.tensor([source]), torch.tensor([[*given, *target[:-1]]])
        # With a cache, FSMT's decoder does not hide the later tokens.
        options = {"output_attentions": True, "use_cache": False}
        run = self._model(ids, torch.ones_like(ids), decoder_input_ids=inputs, **options)
        return _last_steps(run.logits, torch.cat(run.cross_attentions), len(target))


class _PromptedEncoder(_EncoderDecoder):
    def has_tokens(self, line: str, source: list[int]) -> bool:
        return self._prompt_ids(line) == source

    def greedy(self, source: list[int], limit: int) -> list[int]:
        ends = list(end_ids(self._ours))
        return self._generate(source, max_new_tokens=limit, eos_token_id=ends, **_UNRULED)[1:]


class _LanguageModel(Peer):
    def has_tokens(self, line: str, source: list[int]) -> bool:
        return self._prompt_ids(line) == self._prompt(source)

    def greedy(self, source: list[int], limit: int) -> list[int]:
        prompt = self._prompt(source)
        ends = {"eos_token_id": list(end_ids(self._ours)), "pad_token_id": self._ours.end_id}
        return self._generate(prompt, max_new_tokens=limit, **_UNRULED, **ends)[len(prompt) :]

    def forced(self, source: list[int], target: list[int]) -> Forced:
        run = self._model(
            torch.tensor([self._prompt(source) + target[:-1]]), output_attentions=True
        )
        first = len(self._ours.instruction_ids)
        on_source = torch.cat(run.attentions)[..., first : first + len(source)]
        return _last_steps(run.logits, on_source, len(target))

    def _prompt(self, source: list[int]) -> list[int]:
        return [*self._ours.instruction_ids, *source, self._ours.start_id]


def load_peer(repository: Repository, translator: Translator) -> Peer:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if repository.json("config.json")["model_type"] == "t5gemma":
        return _PromptedEncoder(transformers.AutoModelForSeq2SeqLM, repository, translator)
    if "prompt" in (translator.origin or {}):
        return _LanguageModel(transformers.AutoModelForCausalLM, repository, translator)
    return _EncoderDecoder(transformers.AutoModelForSeq2SeqLM, repository, translator)


def _last_steps(logits: Any, attention: Any, steps: int) -> Forced:
    logits = logits[0, -steps:].double()
    size = logits.max(-1).values.abs().max().item()
    return Forced(logits.log_softmax(-1).numpy(), attention[:, :, -steps:].numpy(), size)
