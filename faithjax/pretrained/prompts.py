"""Asking a language model to translate: in its chat template, or with the user's own prompt."""

import datetime
import re
import shlex
from typing import NoReturn

import jinja2.sandbox

from faithjax.errors import InputError
from faithjax.language.codes import language_name
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task, find_tag, required_languages
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords, named_tokens
from faithjax.storage.files import Json

SOURCE = "{source}"

CHAT_SETTINGS = {"enable_thinking": False, "strftime_now": datetime.date(2025, 1, 1).strftime}
"""A template that asks for the date always gets the same, so that results can be repeated."""

_INSTRUCTION = (
    "Translate this {source_language} text into {target_language}. Give only the translation.\n\n"
    "{source}"
)
_COMPLETION = "{source_language}: {source}\n{target_language}:"
_REPLY = "{reply}"
_ESCAPES = {r"\n": "\n", r"\t": "\t", r"\\": "\\"}
_EXAMPLE = r"--prompt='English: {source}\nFrench:'"

_SEED_X = "Translate the following {source_language} sentence into {target_language}:\n{source} "
_SEED_X_CODES = (
    "ar cs da de en es fi fr hr hu id it ja ko ms nb nl no pl pt ro ru sv th tr uk vi zh"
)

_CODE_KEYS = ("source_lang_code", "target_lang_code")
_LISTED_CODE = re.compile(r"""["']([a-z]{2,3}(?:-\w+)*)["']\s*:""")
"""A key in a template's table of languages."""

_OPENS_REASONING = re.compile(
    r"([<[]\|?)((?:\w+:)?(?:think|thinking|thought|reasoning)\|?[>\]])\s*\Z", re.IGNORECASE
)
"""Such as `<think>` or `[THINK]`, at the end of a prompt."""


def language_model_task(
    repository: Repository, subwords: Subwords, request: Request, *, has_encoder: bool = False
) -> Task:
    """`--prompt` is the whole text, and `--prefix` the instruction in a user's turn of a chat.

    With `has_encoder` the text may end with the source, and so `--prefix` needs no chat.
    """
    pair = required_languages(repository.name, request.languages, "en-fr")
    if request.prompt is not None and request.prefix is not None:
        raise InputError("give either --prompt or --prefix, since a prompt is the whole text")
    task, is_seed_x = Task(pair, prompt_scores=request.prompt_scores), _is_seed_x(repository)
    example = _as_flag(f"{_SEED_X}<fr>") if is_seed_x else _EXAMPLE
    template = None if is_seed_x or request.prompt is not None else chat_template(repository)
    if template and _CODE_KEYS[0] in template:
        return _in_coded_chat(repository, template, task, request)
    if request.prefix is not None and not (template or has_encoder):
        raise InputError(f"{repository.name} has no chat template for --prefix; give {example}")
    if request.prompt is not None:
        text = _unescaped(request.prompt)
    elif request.prefix is not None:
        prefix = _unescaped(request.prefix)
        text = prefix if SOURCE in prefix else prefix + " " * bool(prefix[-1:].strip()) + SOURCE
    elif is_seed_x:
        tags = [f"<{code}>" for code in _SEED_X_CODES.split()]
        text = _SEED_X + find_tag(repository.name, pair[1], tags)
    else:
        text = _INSTRUCTION if template else _COMPLETION
    text = _with_names(text, pair, example)
    if text.count(SOURCE) != 1:
        raise InputError(f"the prompt must hold {SOURCE} exactly once, as in {example}")
    if template:
        task = _in_chat(repository, template, task._replace(message=text))
    elif (text := text.rstrip(" ")).partition(SOURCE)[2]:
        # After its tag, Seed-X ends a reply with the end token, and not with a line break.
        reply = (" ", "") if is_seed_x and text.endswith(">") else None
        task = task._replace(prompt=text, reply=reply)
    elif has_encoder:
        task = task._replace(prompt=text, reply=("", ""))
    else:
        raise InputError(f"the prompt must go on after {SOURCE}, as in {example}")
    _check_no_reasoning(repository.name, task.prompt)
    return task


def _is_seed_x(repository: Repository) -> bool:
    """Seed-X (Cheng et al., 2025) is a Mistral that needs the target's tag after the source."""
    config = repository.json("config.json")
    names = f"{repository.name} {config.get('_name_or_path')}".lower()
    return config["model_type"] == "mistral" and "seed-x" in names


def _check_no_reasoning(name: str, prompt: str) -> None:
    """Refuses a prompt after which the model reasons, as that would pass for the translation."""
    if opened := _OPENS_REASONING.search(prompt):
        closed = f"{prompt}\n{opened[1]}/{opened[2]}\n\n"
        raise InputError(
            f"the prompt of {name} ends with {opened[0].strip()}, so its reasoning would be taken "
            f"for the translation; use a model that can answer at once, or try {_as_flag(closed)}"
        )


def _as_flag(prompt: str) -> str:
    """As a user would type it in a shell."""
    for escape, character in reversed(_ESCAPES.items()):  # The backslash goes first.
        prompt = prompt.replace(character, escape)
    return f"--prompt={shlex.quote(prompt)}"


def _unescaped(text: str) -> str:
    """A shell passes on a backslash and an n, where the user means a line break."""
    return re.sub(r"\\[nt\\]", lambda match: _ESCAPES[match[0]], text.replace("\r\n", "\n"))


def _with_names(text: str, languages: tuple[str, str], example: str) -> str:
    for place, code in zip(("{source_language}", "{target_language}"), languages, strict=True):
        if place in text:
            if not (name := language_name(code)):
                raise InputError(f"{code!r} is no known language code; name it in {example}")
            text = text.replace(place, name)
    return text


def chat_template(repository: Repository) -> str | None:
    if repository.has("chat_template.jinja"):
        return repository.read("chat_template.jinja").decode()
    stored = repository.json("chat_template.json") | repository.json("tokenizer_config.json")
    found = stored.get("chat_template")
    if isinstance(found, list):
        return {entry["name"]: entry["template"] for entry in found}.get("default")
    return found


def user_turn(task: Task, source: str) -> Json:
    """The chat's message that asks for a translation of `source`."""
    text = task.message.replace(SOURCE, source)
    if not task.codes:
        return {"role": "user", "content": text}
    codes = dict(zip(_CODE_KEYS, task.codes, strict=True))
    return {"role": "user", "content": [{"type": "text", **codes, "text": text}]}


def _in_coded_chat(repository: Repository, template: str, task: Task, request: Request) -> Task:
    """TranslateGemma's template writes the instruction itself, from two codes that it lists."""
    if request.prefix is not None:
        raise InputError(
            f"the chat template of {repository.name} has its own instruction; drop --prefix, or "
            "give the whole text as --prompt"
        )
    listed = _LISTED_CODE.findall(template)
    source, target = (
        find_tag(repository.name, code, listed) if listed else code for code in task.languages
    )
    return _in_chat(repository, template, task._replace(message=SOURCE, codes=(source, target)))


def _in_chat(repository: Repository, template: str, task: Task) -> Task:
    """Renders the template without a reply for the prompt, and with one to see how that ends."""
    asking = [user_turn(task, SOURCE)]
    try:
        prompt = _render(template, repository, asking, add_generation_prompt=True).rstrip(" ")
        whole = _render(template, repository, [*asking, {"role": "assistant", "content": _REPLY}])
        if prompt.count(SOURCE) != 1 or prompt.endswith(SOURCE):
            raise ValueError("it does not put a user's message before the model's turn")
    except Exception as error:  # A template is a stranger's program, and may raise anything.
        reason = " ".join(str(error).split())[:200]
        raise InputError(
            f"the chat template of {repository.name} cannot be used ({reason}); "
            f"give a prompt, as in {_EXAMPLE}"
        ) from error
    before, _, after = whole.partition(_REPLY)
    return task._replace(prompt=prompt, reply=(" " * before.endswith(" "), after))


def _render(template: str, repository: Repository, messages: list[Json], **more: bool) -> str:
    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # This tag only marks the tokens to train on.
    plain = re.sub(
        r"(\{%-?\s*)(end)?generation(\s*-?%\})",
        lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3],
        template,
    )
    given = {"tools": None, "documents": None, **CHAT_SETTINGS, **named_tokens(repository), **more}
    return sandbox.from_string(plain).render(messages=messages, raise_exception=refuse, **given)
