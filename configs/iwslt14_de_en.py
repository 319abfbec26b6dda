"""IWSLT 2014 German to English at the size of Moradi et al. (2021). Meant for an accelerator.

The defaults are the paper's: 2 + 2 layers of width 500, 50,000 words a language, Adam at 0.001.
It expects a folder of text as fairseq's recipe leaves it. `iwslt14_de_en.py:raw` takes raw text
instead, such as the archive in `data.archive`.
"""

from ml_collections import ConfigDict

from faithjax import default_config


def get_config(variant: str = "tokenized") -> ConfigDict:
    if variant not in ("tokenized", "raw"):
        raise ValueError(f"unknown variant {variant!r}; choose from tokenized, raw")
    config = default_config()
    config.data.source, config.data.target = "de", "en"
    config.data.tokenized = variant == "tokenized"
    config.data.tfds = "iwslt14" if variant == "raw" else ""
    config.text.lowercase = True
    config.runs = ("baseline", "zom", "uni", "perm", "all", "ent")
    return config
