"""What a period means in each language, and the punctuation of scripts other than Latin."""

import re
from dataclasses import dataclass
from functools import cache

from lmduel.errors import InputError

_CLOSERS = "\"'”’»)]}>_*"
_OPENERS = "\"'“‘«„([{_*`"
_ENDS = ".?!…"
# Devanagari, Arabic, Urdu, Armenian, Ethiopic, Myanmar, Khmer, Tibetan, Chinese and Japanese.
_OTHER_ENDS = "।॥؟۔։።፧။។៕།。｡！？"
_OTHER_CLOSERS, _OTHER_OPENERS = "」』）》】", "¿¡「『（《【"
_OTHER_PAUSES = "،؛፣፤၊、，：；"

_DOTTED = r"(?:[^\W\d_]\.){2,}"  # U.S.
_ENGLISH = (
    r"[A-HJ-Z]\.|(?i:mrs?|ms|messrs|mme|dr|prof|st|jr|sr|gen|col|capt|lt|sgt"
    r"|gov|sen|rep|rev|hon|mt|vs|etc|inc|corp|co|ltd|jan|feb|aug|sept|oct|nov|dec)\."
)
_EVERYWHERE = "dr prof etc vs"
# Besides initials. Those that are also common words are left out.
_ABBREVIATIONS = {
    "cs": "např tzv tj atd apod str mj resp sv ing mgr doc tzn popř",
    "da": "bl.a f.eks ca dvs evt hr kl kr nr osv pga mht mv jf",
    "de": "abb abs bd bspw bzgl bzw ca evtl ff fr ggf hr hrsg inkl jh kap max min mio mrd nr sog "
    "st str tel usw vgl zzgl jan feb apr aug sep sept okt nov dez",
    "es": "sr sra srta sres dra ud uds pág págs núm av avda aprox ej ee uu lic ing sta dña",
    "fi": "esim mm ns ym yms jne ks vrt tms",
    "fr": "mm mme mlle av bd cf env ex chap pp st ste apr janv févr oct nov déc",
    "hi": "डॉ प्रो श्री पं रु सं",
    "hu": "pl kb stb ill ún ifj özv vö",
    "it": "sig sigg dott avv ing ecc pag pagg cfr es art",
    "nl": "bijv blz ca dhr mevr mr drs ir ing enz nr resp zgn st",
    "no": "bl.a f.eks ca dvs evt kl kr nr osv pga mht jf",
    "pl": "np tzn tzw tj itd itp m.in ul nr godz inż mgr św tys wg",
    "pt": "sr sra srta dra av pág ex exmo exma eng séc",
    "ru": "гг др им пр проф рис руб см стр тыс ул вв",
    "sv": "bl.a t.ex ca dvs kl kr nr osv pga resp jfr",
    "tr": "doç sn vb bkz örn cad sok",
    "uk": "вул ім проф див грн рр ст тис",
}
_ORDINALS_END_IN_A_PERIOD = {"cs", "da", "de", "fi", "hu", "no", "pl", "tr"}


@dataclass(frozen=True)
class Rules:
    abbreviation: re.Pattern[str]
    ends: tuple[str, ...] = tuple(_ENDS)
    openers: str = _OPENERS
    closers: str = _CLOSERS
    marks: str = ""  # punctuation that NLTK would leave on a word

    def is_abbreviation(self, chunk: str) -> bool:
        return bool(self.abbreviation.fullmatch(chunk.lstrip(self.openers).rstrip(self.closers)))


@cache
def rules_of(language: str, version: int) -> Rules:
    english = re.compile(f"{_DOTTED}|{_ENGLISH}")
    if version == 1:
        return Rules(english)
    ends = tuple(_ENDS + _OTHER_ENDS)
    openers, closers = _OPENERS + _OTHER_OPENERS, _CLOSERS + _OTHER_CLOSERS
    marks = _OTHER_ENDS + _OTHER_PAUSES + _OTHER_OPENERS + _OTHER_CLOSERS
    if language_code(language) == "en":
        return Rules(english, ends, openers, closers, marks)
    listed = "|".join(map(re.escape, f"{_EVERYWHERE} {_ABBREVIATIONS[language]}".split()))
    patterns = [_DOTTED, r"[^\W\d_]\.", rf"(?i:{listed})\."]
    if language in _ORDINALS_END_IN_A_PERIOD:
        patterns.append(r"\d{1,3}\.(?:\d{1,2}\.)?")  # 3. or 3.5., but not a year
    # Quotation marks may point either way: „so“ and »so«.
    return Rules(re.compile("|".join(patterns)), ends, openers + "»‚", closers + "“‘«", marks)


def language_code(name: str) -> str:
    """`de` for `de`, `DE` or `de-AT`."""
    code = re.split(r"[-_]", name.lower())[0]
    if code != "en" and code not in _ABBREVIATIONS:
        raise InputError(
            f"--language {name} is none of {', '.join(sorted(['en', *_ABBREVIATIONS]))}; "
            "the punctuation of other scripts needs no language"
        )
    return code
