"""Which published models translate a pair of languages."""

from collections.abc import Sequence

from faithjax.language.codes import short_code

M2M_100_CODES = """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy
    ga gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml
    mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr
    uk ur uz vi wo xh yi yo zh zu"""
"""In the order of its tags. It translates between any two."""

_NOT_IN_NLLB = ("br", "fy")
"""Those of M2M100's languages that NLLB's 200 lack."""

_WMT19 = ("de-en", "en-de", "en-ru", "ru-en")


def advice(languages: Sequence[str], but: str = "") -> str:
    """The remedy of an error, for a pair or for one language. `but` is the model that failed.

    >>> advice(["ces", "en"])
    'for cs-en try --model=facebook/m2m100_418M or facebook/nllb-200-distilled-600M'
    """
    codes = list(map(short_code, languages))
    pair, nllb = "-".join(codes), "facebook/nllb-200-distilled-600M"
    if not set(codes) <= set(M2M_100_CODES.split()):
        return f"for {pair} see if it is among the 200 languages of --model={nllb}"
    names = [f"facebook/wmt19-{pair}"] * (pair in _WMT19) + ["facebook/m2m100_418M"]
    names += [nllb] * set(codes).isdisjoint(_NOT_IN_NLLB)
    names = [name for name in names if name != but] or ["one that was trained on it"]
    return f"for {pair} try --model={' or '.join(names)}"
