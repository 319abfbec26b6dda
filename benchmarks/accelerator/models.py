"""Models and batches of real sizes, with random weights and ids."""

import inspect

import jax
import numpy as np

import faithjax
from faithjax.models import ARCHITECTURES
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params

T5_BASE = {"width": 768, "layers": 12, "heads": 12, "feed_forward": 3072, "vocabulary": 32_128}
T5_TINY = {"width": 8, "layers": 1, "heads": 2, "feed_forward": 8, "vocabulary": 16}


def small(architecture: str, width: int, vocabulary: int) -> tuple[Model, Params]:
    sizes = {"source_vocabulary": vocabulary, "target_vocabulary": vocabulary, "width": width}
    kind = ARCHITECTURES[architecture]
    sizes |= {"encoder_layers": 1} if "encoder_layers" in inspect.signature(kind).parameters else {}
    return with_params(kind(**sizes, decoder_layers=2))


def papers_lstm(tiny: bool) -> tuple[Model, Params]:
    """Moradi et al.'s: 2 + 2 layers of width 500, and 50,000 words a side."""
    words, width = (16, 8) if tiny else (50_000, 500)
    return with_params(faithjax.LSTM(source_vocabulary=words, target_vocabulary=words, width=width))


def t5(sizes: dict[str, int]) -> tuple[Model, Params]:
    model = faithjax.Transformer(
        **dict.fromkeys(("source_vocabulary", "target_vocabulary"), sizes["vocabulary"]),
        **dict.fromkeys(("encoder_layers", "decoder_layers"), sizes["layers"]),
        **{name: sizes[name] for name in ("width", "heads", "feed_forward")},
        **dict.fromkeys(("rms_norm", "tied_output", "shared_embeddings", "scale_features"), True),
        **dict.fromkeys(("bias", "output_bias", "scale_embeddings", "scale_scores"), False),
        positions="relative",
    )
    return with_params(model)


def with_params(model: Model) -> tuple[Model, Params]:
    """NumPy draws them, which is the same on every device and compiles nothing."""
    random = np.random.default_rng(0)

    def draw(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        values = random.standard_normal(leaf.shape, np.float32)
        return values * min(leaf.shape) ** -0.5 if leaf.ndim > 1 else values

    return model, jax.tree.map(draw, jax.eval_shape(model.init, jax.random.key(0)))


def random_pairs(rows: int, length: int, vocabulary: int) -> list[list[list[int]]]:
    """Sources and targets, all of one length."""
    return np.random.default_rng(0).integers(3, vocabulary, (2, rows, length)).tolist()


def ragged_batch(rows: int, length: int, vocabulary: int) -> Batch:
    sides = random_pairs(rows, length, vocabulary)
    return faithjax.make_batch(
        *([ids[: length - row % length] for row, ids in enumerate(side)] for side in sides)
    )
