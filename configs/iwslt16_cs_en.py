"""IWSLT 2016 Czech to English at the size of Moradi et al. (2021). Meant for an accelerator.

The defaults are the paper's: 2 + 2 layers of width 500, 50,000 words a language, Adam at 0.001.
The text is raw, and gets Moses tokenisation.
"""

from ml_collections import ConfigDict

from faithjax import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.source, config.data.target = "cs", "en"
    config.data.tfds = "iwslt16"  # From data.archive, unless data.dir names a folder.
    config.text.lowercase = True
    config.runs = ("baseline", "zom", "uni", "perm", "all", "ent", "guarded")
    return config
