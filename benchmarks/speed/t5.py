"""The jobs on t5-small, English to French, from text to results."""

import functools
import subprocess
import sys
import time
from typing import Any

import numpy as np

import faithjax
from benchmarks.speed.machine import position_flops, torch_device
from benchmarks.speed.peer_inseq import MODEL, PREFIX, saliency
from benchmarks.speed.race import Setup, Task, best_size
from faithjax.formats.lines import read_lines
from faithjax.runtime.machine import cpu_threads

BEAM = 4
EVERY = {"saliency": 1, "greedy": 1, "beam": 3}
"""Each job takes one Hansards test sentence in so many, since the peers are slow."""


def pairs(setup: Setup, job: str) -> tuple[list[str], list[str]]:
    """Sorted by length, which spares the peers padding."""
    sides = (
        read_lines(setup.data / f"hansards/test.{side}")[:: EVERY[job] * setup.every]
        for side in ("en", "fr")
    )
    ordered = sorted(zip(*sides, strict=True), key=lambda pair: len(pair[0]) + len(pair[1]))
    return [source.strip() for source, _ in ordered], [target.strip() for _, target in ordered]


def _load(sources: list[str], targets: list[str]) -> tuple[faithjax.TextModel, Any, Any, Any]:
    """The model, both sides' lengths, and the flops of a position."""
    model = faithjax.load(MODEL, languages="en-fr")
    batch = model.batch(sources, targets)
    lengths = (np.asarray(mask).sum(axis=1) for mask in (batch.source_mask, batch.target_mask))
    return (
        model,
        *lengths,
        position_flops(model.params, len(model.params["source_embedding"]["table"])),
    )


def our_saliency(setup: Setup) -> Task:
    sources, targets = pairs(setup, "saliency")
    model, s, t, (source, target, output) = _load(sources, targets)
    flops = ((1 + t) * (s * source + t * target) + 2 * t * output).sum()

    def run() -> int:
        with faithjax.matmul_precision("float32"):
            return len(model.attribute(sources, targets))

    return Task(run, int(t.sum()), float(flops))


def inseq_saliency(setup: Setup) -> Task:
    (sources, targets), peer = pairs(setup, "saliency"), saliency()

    def run(size: int, part: slice = slice(None)) -> None:
        peer(sources[part], targets[part], size)

    run(1, slice(1))
    middle = slice(len(sources) // 2 - 32, len(sources) // 2 + 32)  # Those of the median length.
    size, tried = best_size((16, 32, 64), functools.partial(run, part=middle))
    about = {"batch_size": size, "seconds_by_batch_size": tried}
    return Task(functools.partial(run, size), about=about, warm=True)


def _letters(lines: list[str]) -> list[str]:
    """For comparing outputs: we show an unknown piece as ⁇, and the peer drops it."""
    return ["".join(line.replace("⁇", "").split()) for line in lines]


def _ours(job: str, beam: int, setup: Setup, early_stopping: bool = False) -> Task:
    """The work is counted by the references, which are about as long as the outputs."""
    sources, references = pairs(setup, job)
    model, s, t, (source, target, output) = _load(sources, references)

    def run() -> list[str]:
        with faithjax.matmul_precision("float32"):
            return _letters(model.translate(sources, beam=beam, early_stopping=early_stopping))

    return Task(run, int(t.sum()), float((s * source + beam * t * (target + output)).sum()))


def _transformers(job: str, beam: int, setup: Setup) -> Task:
    """It has our limit on the length, and stops a beam as early as it can."""
    import torch
    import transformers

    texts = [PREFIX + line for line in pairs(setup, job)[0]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL).to(torch_device()).eval()
    options = {"num_beams": beam, "early_stopping": beam > 1, "do_sample": False}

    @torch.inference_mode()
    def run(size: int, texts: list[str] = texts) -> list[str]:
        found = []
        for start in range(0, len(texts), size):
            batch = tokenizer(texts[start : start + size], padding=True, return_tensors="pt")
            limit = 2 * batch.input_ids.shape[1] + 10
            ids = model.generate(**batch.to(model.device), max_new_tokens=limit, **options)
            found += tokenizer.batch_decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        return _letters(found)

    run(1, texts[:1])
    size, tried = best_size([rows // beam for rows in (32, 64, 128, 256)], run)
    about = {"batch_size": size, "seconds_by_batch_size": tried}
    return Task(functools.partial(run, size), about=about, warm=True)


def _ctranslate2(job: str, beam: int, setup: Setup) -> Task:
    """In float32, with our limit on the length, at its quickest batch size and use of threads.

    The cores either share each batch, which is its default, or take a batch each.
    """
    import ctranslate2
    import tokenizers

    folder = setup.workdir / "ctranslate2"
    if not folder.exists():  # In another process, so that PyTorch's memory does not count.
        converter = [sys.executable, "-m", "ctranslate2.converters.transformers"]
        subprocess.run([*converter, f"--model={MODEL}", f"--output_dir={folder}"], check=True)
    texts = [PREFIX + line for line in pairs(setup, job)[0]]
    tokenizer, cores = tokenizers.Tokenizer.from_pretrained(MODEL), cpu_threads()

    def load(**threads: int) -> Any:
        translator = ctranslate2.Translator(
            str(folder), torch_device(), compute_type="float32", **threads
        )
        translator.translate_batch([tokenizer.encode(texts[0]).tokens] * cores, max_batch_size=1)
        return translator

    def run(translator: Any, size: int) -> list[str]:
        sources = [encoding.tokens for encoding in tokenizer.encode_batch(texts)]
        order, waiting = sorted(range(len(texts)), key=lambda n: -len(sources[n])), []
        for start in range(0, len(order), size):
            batch = [sources[n] for n in order[start : start + size]]
            waiting += translator.translate_batch(
                batch, beam_size=beam, max_decoding_length=2 * len(batch[0]) + 10, asynchronous=True
            )
        found = (
            each.result().hypotheses[0] for _, each in sorted(zip(order, waiting, strict=True))
        )
        return _letters([tokenizer.decode([*map(tokenizer.token_to_id, each)]) for each in found])

    apart = functools.partial(run, load(inter_threads=cores, intra_threads=1))
    size, tried = best_size([rows // beam for rows in (32, 64, 128, 256)], apart)
    about = {"batch_size": size, "seconds_by_batch_size": tried}
    together = functools.partial(run, load(inter_threads=1, intra_threads=cores))
    start = time.perf_counter()
    together(size)
    about["seconds_sharing_each_batch"] = seconds = time.perf_counter() - start
    best = apart if tried[size] < seconds else together
    return Task(functools.partial(best, size), about=about, warm=True)


our_greedy, transformers_greedy, ctranslate2_greedy = (
    functools.partial(f, "greedy", 1) for f in (_ours, _transformers, _ctranslate2)
)
our_beam, transformers_beam, ctranslate2_beam = (
    functools.partial(f, "beam", BEAM) for f in (_ours, _transformers, _ctranslate2)
)
our_early_beam = functools.partial(our_beam, early_stopping=True)
