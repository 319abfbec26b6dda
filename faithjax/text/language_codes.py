"""The many ways to name one language."""

import functools
import re

_MAIN_VARIETIES = {
    **{"arb": "ar", "azj": "az", "cmn": "zh", "khk": "mn", "lvs": "lv", "npi": "ne", "als": "sq"},
    **{"pbt": "ps", "pes": "fa", "plt": "mg", "swh": "sw", "uzn": "uz", "ydd": "yi", "zsm": "ms"},
}
"""Models tag the standard variety of these languages, whose two letters name the whole group."""


@functools.lru_cache(1000)
def short_code(code: str) -> str:
    """The two letters of a language. One that has none keeps its three.

    >>> [short_code(code) for code in ("de", "DE-at", "ger", "deu_Latn", "cmn", "yue")]
    ['de', 'de', 'de', 'de', 'zh', 'yue']
    """
    base = re.split("[-_]", code.lower())[0]
    if len(base) != 3:
        return base
    import pycountry  # Slow to load.

    found = pycountry.languages.get(alpha_3=base) or pycountry.languages.get(bibliographic=base)
    return getattr(found, "alpha_2", _MAIN_VARIETIES.get(base, base))
