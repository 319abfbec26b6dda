"""Word alignment after Ding et al. (2019), sized for a laptop: `alignment.py:hansards,lstm`.

For the other direction, swap `data.source` and `data.target`.
"""

from ml_collections import ConfigDict

from faithjax import default_config

# The source, the target, and the language whose word comes first in a gold link.
CORPORA = {"hansards": ("fr", "en", "en"), "europarl": ("de", "en", "de")}


def get_config(variant: str = "hansards,lstm") -> ConfigDict:
    corpus, _, architecture = variant.partition(",")
    if corpus not in CORPORA:
        raise ValueError(f"unknown corpus {corpus!r}; choose from {', '.join(CORPORA)}")
    config = default_config()
    config.data.source, config.data.target, config.data.gold_first = CORPORA[corpus]
    config.data.tokenized = True
    config.data.max_words = 30 if corpus == "hansards" else 50

    config.text.lowercase = True
    config.text.vocabulary = "sentencepiece"
    config.text.vocab_size = 8000

    config.model.architecture = architecture or "lstm"
    config.model.width = 256
    config.model.tied_output = True
    config.model.encoder_layers = config.model.decoder_layers = 1
    config.model.dropout = 0.2

    config.train.steps = 6000
    config.train.learning_rate = 0.003
    config.train.warmup_steps = 100
    config.train.decay_share = 0.3
    config.train.checkpoints = 3

    config.finetune.steps = 700
    config.finetune.learning_rate = 0.0015
    config.finetune.warmup_steps = 30
    config.finetune.decay_share = 0.7
    config.finetune.checkpoints = 2

    for regime in (config.train, config.finetune):
        regime.batch_tokens = 1024
        regime.buckets = 5
        regime.gradient_clip = 1.0
    config.stress.valid_sentences = 500
    return config
