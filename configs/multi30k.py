"""Multi30k image captions into English, sized for a laptop: `multi30k.py:de-en`."""

from ml_collections import ConfigDict

from faithjax import default_config

PAIRS = ("de-en", "cs-en", "fr-en")


def get_config(pair: str = "de-en") -> ConfigDict:
    if pair not in PAIRS:
        raise ValueError(f"unknown language pair {pair!r}; choose from {', '.join(PAIRS)}")
    config = default_config()
    config.data.source, config.data.target = pair.split("-")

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
    return config
