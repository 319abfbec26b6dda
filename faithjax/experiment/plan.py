"""From a config to checked settings, so that a mistake shows before any training starts."""

import contextlib
import dataclasses
import inspect
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from faithjax.analysis.probes.scores import AttributionSettings
from faithjax.config import default_config, flatten
from faithjax.errors import InputError
from faithjax.faithfulness.objectives import OBJECTIVES
from faithjax.faithfulness.perturbations import named_tests
from faithjax.faithfulness.terms import TERMS
from faithjax.models import ARCHITECTURES
from faithjax.models.interface import Model
from faithjax.models.pointer import Pointer
from faithjax.options import StressSettings
from faithjax.runtime.precision import matmul_precision
from faithjax.tokenization.vocabulary import END_ID, START_ID, VOCABULARIES
from faithjax.training.stage import Regime, Stage

PRETRAINING = "cross_entropy"
"""The name of the stage that all runs start from."""

POINTER_PRETRAINING = f"{PRETRAINING}.pointer"

_RUN_KEYS = ("objective", "name", "seed", "lambdas", "entropy_weight", "terms", "pointer")
_POINTER_RUN = {"objective": "baseline", "name": "pointer", "pointer": True}


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a command will do.

    Attributes:
        pretraining: The stage whose model the runs start from, or None to start from the first.
            Runs with a pointer have one of their own.
        runs: The stages that give the results.
        stress: How to test them.
        attribution: How to align with them.
        calibrate: Whether each model gets a calibration.
    """

    pretraining: Stage | None
    runs: tuple[Stage, ...]
    stress: StressSettings
    attribution: AttributionSettings
    calibrate: bool

    def start_of(self, run: Stage) -> Stage | None:
        if self.pretraining is None or not run.pointer:
            return self.pretraining
        return dataclasses.replace(self.pretraining, name=POINTER_PRETRAINING, pointer=True)


def make_plan(config: ConfigDict, command: str) -> Plan:
    """The plan of `experiment`, or of `train`, which is a single run with the `train` regime."""
    for key, value in flatten(config.to_dict()):
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise InputError(f"config: {key} must be finite and at least 0, not {value}")
    matmul_precision(config.precision)
    with _blame("text"):
        _check_choice("vocabulary", config.text.vocabulary, VOCABULARIES)
        if config.text.vocab_size < 1:
            raise InputError("vocab_size must be at least 1")
    build_model(config, 1, 1)
    with _blame("stress"):
        options = config.stress.to_dict()
        del options["valid_sentences"]
        options["sentences"] = options.pop("test_sentences")
        stress = StressSettings(**options, seed=config.seed)
    with _blame("align"):
        section = config.align
        attribution = AttributionSettings(
            section.methods,
            samples=section.samples,
            sigma=section.sigma,
            seed=config.seed,
            noise=section.noise or None,
        )

    with _blame("train"):
        options = config.train.to_dict()
        first = _stage(config, options.pop("objective"), Regime(**options), phase=0)
    if command == "train":
        return Plan(None, (first,), stress, attribution, section.calibrate)
    if first.objective_name != "baseline":
        raise InputError("config: train.objective is for `train`; list an experiment's under runs")

    with _blame("finetune"):
        regime = Regime(**config.finetune.to_dict(), patience=0)  # Runs must have equal steps.
    with _blame("runs"):
        runs = tuple(_stage(config, run, regime, phase=1) for run in config.runs)
        names = [PRETRAINING, POINTER_PRETRAINING, *(run.name.lower() for run in runs)]
        if not runs or len(set(names)) < len(names):
            raise InputError(f"list runs with different names, none of them {PRETRAINING!r}")
    pretraining = dataclasses.replace(first, name=PRETRAINING, bleu_margin=0.0, pointer=False)
    return Plan(None if config.init else pretraining, runs, stress, attribution, section.calibrate)


def with_pointer(config: ConfigDict, body: Any, copies: tuple[int, ...] = ()) -> Model:
    with _blame("pointer"):
        return Pointer(body, copies=copies, **config.pointer.to_dict())


def build_model(config: ConfigDict, source_vocabulary: int, target_vocabulary: int) -> Model:
    """The model without any pointer."""
    options = config.model.to_dict()
    del options["source_end_token"], options["pointer"]
    with _blame("model"):
        _check_choice("architecture", config.model.architecture, ARCHITECTURES)
        architecture = ARCHITECTURES[options.pop("architecture")]
        for key in options.keys() - inspect.signature(architecture).parameters.keys():
            if options.pop(key) != default_config().model[key]:
                raise InputError(f"{key} is no setting of {config.model.architecture}")
        return architecture(
            source_vocabulary=source_vocabulary,
            target_vocabulary=target_vocabulary,
            start_id=START_ID,
            end_id=END_ID,
            **options,
        )


def _stage(config: ConfigDict, run: Any, regime: Regime, *, phase: int) -> Stage:
    """A run is an objective's name, or a dict that may also replace keys of `config.loss`."""
    if not isinstance(run, str | Mapping | ConfigDict):
        raise InputError(f"a run is an objective's name or a dict, not {run!r}")
    run = _POINTER_RUN if run == "pointer" else run
    given = {"objective": run} if isinstance(run, str) else dict(run)
    for key in given:
        _check_choice("key", key, [*_RUN_KEYS, *config.loss])
    _check_choice("objective", given.get("objective"), OBJECTIVES)
    base = OBJECTIVES[given["objective"]]
    defaults = {"name": given["objective"], "seed": config.seed, "pointer": config.model.pointer}
    shared = {key: value for key, value in config.loss.items() if value is not None}
    options = {**defaults, **dataclasses.asdict(base), **shared, **given}
    if not (isinstance(options["name"], str) and re.fullmatch(r"\w[\w.+-]*", options["name"])):
        raise InputError(f"{options['name']!r} cannot name a folder; use letters, digits and _.+-")
    if not (type(options["seed"]) is int and 0 <= options["seed"] < 2**32):
        raise InputError(f"a seed is a whole number from 0 to 2**32 - 1, not {options['seed']!r}")
    if not isinstance(options["heads"], str):
        raise InputError(f"give heads as text, such as '0,2.1', not {options['heads']!r}")
    if pointer := _switch("pointer", options["pointer"]):
        with_pointer(config, build_model(config, 1, 1))
    objective = dataclasses.replace(
        base,
        # What the user gives holds for any number of heads.
        several_heads={
            key: x for key, x in base.several_heads.items() if key not in shared | given
        },
        lambdas=_weights("test", options["lambdas"], named_tests("paper") + named_tests("extra")),
        terms=_weights("term", options["terms"], TERMS),
        exempt_stops=_switch("exempt_stops", options["exempt_stops"]),
        rivals=None if options["rivals"] is None else _number("rivals", options["rivals"]),
        renormalize=_switch("renormalize", options["renormalize"]),
        **{key: _number(key, options[key]) for key in ("weight", "entropy_weight", "clip")},
    )
    return Stage(
        name=options["name"],
        objective_name=options["objective"],
        objective=objective,
        exempt_function_words=_switch("exempt_function_words", options["exempt_function_words"]),
        heads=options["heads"],
        regime=regime,
        seed=(options["seed"], phase),
        bleu_margin=config.bleu_margin,
        pointer=pointer,
    )


def _weights(what: str, given: Any, choices: Collection[str]) -> dict[str, float]:
    try:
        weights = dict(given)
    except (TypeError, ValueError):
        raise InputError(f"give a dict with a weight for each {what}, not {given!r}") from None
    for name in weights:
        _check_choice(what, name, choices)
    return {name: _number(f"the weight of {name}", value) for name, value in weights.items()}


def _number(key: str, value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(value) < math.inf:
            return float(value)
    raise InputError(f"{key} must be a finite number of at least 0, not {value!r}")


def _switch(key: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{key} must be True or False, without quotes, not {value!r}")
    return bool(value)


def _check_choice(what: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {what} {value!r}; choose from {', '.join(choices)}")


@contextlib.contextmanager
def _blame(section: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"config section {section}: {error}") from error
