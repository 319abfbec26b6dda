"""Multi30k image captions, sized for a laptop: `multi30k.py:de-en` or `:de-en,transformer`.

`:de-en,pointer` and `:de-en,transformer-pointer` put a pointer on the LSTM and the Transformer.
`multi30k.py:en-de,t5` fine-tunes t5-small instead of training a model.
"""

from ml_collections import ConfigDict

from faithjax import default_config

PAIRS = ("de-en", "cs-en", "fr-en", "en-de", "en-cs", "en-fr")
_BODY_ALONE = {"objective": "baseline", "pointer": False}


def get_config(variant: str = "de-en") -> ConfigDict:
    pair, _, model = variant.partition(",")
    if pair not in PAIRS:
        raise ValueError(f"unknown language pair {pair!r}; choose from {', '.join(PAIRS)}")
    if model and model not in MODELS:
        raise ValueError(f"unknown model {model!r}; choose from {', '.join(MODELS)}")
    config = default_config()
    config.data.source, config.data.target = pair.split("-")
    config.data.tfds = "multi30k"  # Downloaded once, unless data.dir names a folder.
    config.data.more_tests = () if "cs" in pair else ("2017_flickr", "2017_mscoco")

    config.text.lowercase = True
    config.text.min_count = 2  # Rarer words become the unknown word.

    config.model.width = 256
    config.model.tied_output = True

    config.train.epochs = 6
    config.train.learning_rate = 0.003
    config.train.warmup_steps = 100
    config.train.decay_share = 0.25
    config.train.checkpoints = 4

    config.finetune.epochs = 3
    config.finetune.learning_rate = 0.002
    config.finetune.warmup_steps = 30
    config.finetune.decay_share = 0.8
    config.finetune.checkpoints = 6

    for regime in (config.train, config.finetune):
        regime.batch_tokens = 1024
        regime.gradient_clip = 1.0
    if change := MODELS[model or "lstm"]:
        change(config)
    return config


def _transformer(config: ConfigDict) -> None:
    config.model.architecture = "transformer"
    config.model.feed_forward = 512
    config.model.dropout = 0.15
    _short_schedule(config)


def _pointer(config: ConfigDict) -> None:
    """An LSTM needs Model 1 only to find its way, so that term is off in fine-tuning."""
    config.model.pointer = config.pointer.forecasts = True
    config.runs = (
        _BODY_ALONE,
        {"objective": "baseline", "name": "pointer", "terms": {"lexicon": 0.0}},
    )


def _transformer_pointer(config: ConfigDict) -> None:
    _transformer(config)
    config.model.pointer = True
    config.runs = (_BODY_ALONE, "pointer")


def _pointer_terms(config: ConfigDict) -> None:
    """Two ways to more faithful function words, on the Transformer's pointer."""
    _transformer_pointer(config)
    config.runs = ({"objective": "baseline", "name": "null", "terms": {"null": 0.2}}, "guarded")
    config.finetune.checkpoints = 1


def _convs2s(config: ConfigDict) -> None:
    config.model.architecture = "convs2s"
    config.model.encoder_layers = 3
    config.model.dropout = 0.15
    _short_schedule(config)


def _causal(config: ConfigDict) -> None:
    """As many layers as the Transformer's two stacks, which here both languages pass."""
    config.model.architecture = "causal"
    config.model.decoder_layers = 4
    config.model.feed_forward = 512
    config.model.dropout = 0.15
    _short_schedule(config)


def _short_schedule(config: ConfigDict) -> None:
    """These models replay their whole decoder, so each step and each test costs more."""
    config.train.epochs = 5
    config.train.learning_rate = 0.0015
    config.train.warmup_steps = 200
    config.train.decay_share = 0.6
    config.train.checkpoints = 2
    config.finetune.epochs = 1.5
    config.finetune.learning_rate = 0.0007
    config.finetune.checkpoints = 2
    config.train.buckets = config.finetune.buckets = 3


def _t5(config: ConfigDict) -> None:
    config.init = "google-t5/t5-small"
    config.data.max_words = 20
    config.finetune.steps = 100
    config.finetune.batch_tokens = 384
    config.finetune.buckets = 2
    config.finetune.learning_rate = 0.0003
    config.finetune.warmup_steps = 10
    config.finetune.checkpoints = 1
    config.stress.valid_sentences = 50
    config.stress.test_sentences = 100
    config.align.calibrate = False


MODELS = {
    "lstm": None,
    "transformer": _transformer,
    "pointer": _pointer,
    "transformer-pointer": _transformer_pointer,
    "pointer-terms": _pointer_terms,
    "convs2s": _convs2s,
    "causal": _causal,
    "t5": _t5,
}
