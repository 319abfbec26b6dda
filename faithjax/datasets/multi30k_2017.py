"""Multi30k's two test sets of 2017 (Elliott et al., 2017), which have no Czech."""

from pathlib import Path

from faithjax.datasets.download import download

SHA256 = {
    "2017_flickr.de.gz": "a2c89666db00c495cd8513b9d708d5a3acc205d7de312ef2bf5fb7ebc1540aee",
    "2017_flickr.en.gz": "76a444ee25172e72695cddb13ae4a3bda59430617be88e0bb46b60504f054074",
    "2017_flickr.fr.gz": "3ba671ceb2299f3304ffafefea7a833d08632fbaf0ba18546f8a2ec2391af496",
    "2017_mscoco.de.gz": "799e4854c25d601cb6cb6be29eabe5667734c61ace2f495e03e429031a0bc338",
    "2017_mscoco.en.gz": "aab300bfb4427697987e02cd0aacd44bfe8aa50456231b6474c08038bbed2b58",
    "2017_mscoco.fr.gz": "754f3072ba9f124569ba5258b32730fc1d214bbf8e0c6dfb2b74401676220db0",
}
SETS = ("2017_flickr", "2017_mscoco")


def fetch(name: str, languages: tuple[str, str], mirror: str = "") -> Path:
    """The folder that holds `name.language.gz`, which is downloaded only once."""
    from faithjax.datasets.multi30k import HOME  # Slow to import.
    from faithjax.datasets.reading import data_root

    folder = data_root() / "downloads" / "multi30k"
    for file in (f"{name}.{language}.gz" for language in languages):
        if file in SHA256:
            download(f"{mirror.rstrip('/') or HOME}/test_{file}", folder / file, SHA256[file])
    return folder
