"""Faithfulness of attention, and word saliency, for translation models.

The names here are the public API. Each is imported on first use, so the pure functions load no
text library and the command line's help loads no JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from faithjax.alignment.aligner import Aligner as Aligner
    from faithjax.api.comparing import compare as compare
    from faithjax.api.links import aer as aer
    from faithjax.api.loading import load as load
    from faithjax.api.text_model import TextModel as TextModel
    from faithjax.attribution.deletion import erasure as erasure
    from faithjax.attribution.methods import attribute as attribute
    from faithjax.attribution.saliency import word_saliency as word_saliency
    from faithjax.batch import Batch as Batch
    from faithjax.batch import make_batch as make_batch
    from faithjax.config import default_config as default_config
    from faithjax.decoding.beam import beam_search as beam_search
    from faithjax.decoding.greedy import greedy_search as greedy_search
    from faithjax.errors import InputError as InputError
    from faithjax.faithfulness.head_map import head_map as head_map
    from faithjax.faithfulness.objectives import OBJECTIVES as OBJECTIVES
    from faithjax.faithfulness.objectives import Objective as Objective
    from faithjax.faithfulness.penalty import faithfulness_penalty as faithfulness_penalty
    from faithjax.faithfulness.stress import stress_test as stress_test
    from faithjax.laws import check_laws as check_laws
    from faithjax.models.convs2s import ConvS2S as ConvS2S
    from faithjax.models.interface import Model as Model
    from faithjax.models.interface import Trace as Trace
    from faithjax.models.interface import teacher_force as teacher_force
    from faithjax.models.lstm import LSTM as LSTM
    from faithjax.models.transformer import Transformer as Transformer
    from faithjax.one_step import faithful_step as faithful_step
    from faithjax.precision import matmul_precision as matmul_precision
    from faithjax.report.explanation import Explanation as Explanation
    from faithjax.report.figures import plot_checkpoints as plot_checkpoints
    from faithjax.report.figures import plot_faithfulness as plot_faithfulness
    from faithjax.report.figures import plot_head_map as plot_head_map
    from faithjax.report.figures import plot_scores as plot_scores

_HOMES = {
    "Aligner": "alignment.aligner",
    "Batch": "batch",
    "ConvS2S": "models.convs2s",
    "Explanation": "report.explanation",
    "InputError": "errors",
    "LSTM": "models.lstm",
    "Model": "models.interface",
    "OBJECTIVES": "faithfulness.objectives",
    "Objective": "faithfulness.objectives",
    "TextModel": "api.text_model",
    "Trace": "models.interface",
    "Transformer": "models.transformer",
    "aer": "api.links",
    "attribute": "attribution.methods",
    "beam_search": "decoding.beam",
    "check_laws": "laws",
    "compare": "api.comparing",
    "default_config": "config",
    "erasure": "attribution.deletion",
    "faithful_step": "one_step",
    "faithfulness_penalty": "faithfulness.penalty",
    "greedy_search": "decoding.greedy",
    "head_map": "faithfulness.head_map",
    "load": "api.loading",
    "make_batch": "batch",
    "matmul_precision": "precision",
    "plot_checkpoints": "report.figures",
    "plot_faithfulness": "report.figures",
    "plot_head_map": "report.figures",
    "plot_scores": "report.figures",
    "stress_test": "faithfulness.stress",
    "teacher_force": "models.interface",
    "word_saliency": "attribution.saliency",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'faithjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"faithjax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
