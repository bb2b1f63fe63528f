"""The regular expressions of the scanner, in verbose syntax.

Each repetition is bounded, ends at a delimiter, or is anchored at the start of a word, so trying
the pattern at every offset takes linear time.
"""

import re
from functools import cache

from nmt_core.text.sentences import UNSPACED_SCRIPTS

DIRECTION_MARKS = "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
NUMBER_SPACES = " \u00a0\u2009\u202f"
_SPACE = f"[{NUMBER_SPACES}]"
# Not \w: in Chinese and Arabic, a span can adjoin the letters of a word.
_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_WORD_START = f"(?<![{_LATIN}0-9_])"
_WORD_END = f"(?![{_LATIN}0-9_])"
_FRACTIONS = "¼-¾⅐-⅞"
_SUPERSCRIPT = "[⁺⁻]?[⁰¹²³⁴-⁹]++"

# Every span has a trigger before its first space. One leading character class keeps this fast.
TRIGGER = re.compile(
    rf"""(?x) [-./:\d<@%{{}}$`&\\\[\]\#_…{_FRACTIONS}\ufdd0-\ufdef]
    (?: (?<![-./:]) | (?<=\.)[A-Za-z.] | (?<=:)[/A-Za-z`] | (?<![A-Za-z][-/])(?<=[-/])[-A-Za-z.] )
    """
)

# Digits with their group and decimal separators, in any locale.
NUMERAL = rf"""(?:
    [1-9]\d{{0,2}} (?:[{NUMBER_SPACES}'’]\d{{3}}(?!\d))++ (?:[.,]\d++)?
  | \d++ (?:[.,٫٬]\d++)*+
)"""
_VALUE = rf"""(?:
    {NUMERAL} (?:
        [eE][-+−]?\d++ | \^[-−]?\d++ | {_SUPERSCRIPT}
      | {_SPACE}?[×x]{_SPACE}?10 (?:{_SUPERSCRIPT}|\^[-−]?\d++)
      | {_SPACE}?[{_FRACTIONS}] | {_SPACE}[1-7]/(?:[2-8]|16)(?![\d/])
    )?
  | [{_FRACTIONS}]
)"""
# Symbols that are also common words, such as "in", "a" and Spanish "ha", are excluded.
_UNIT_SYMBOL = r"""(?:
    [kcmµμn]m | [kmµμn]g | mcg | [mcdµμ][lL] | [mµμn]s | min | m?mol | k?cal | [kMG]?Hz | [kM]J
  | [kMGT]Wh? | Wh | [km]V | mAh? | [hkM]Pa | dB | [kKMGT]i?[Bb] | [kKMG]bps | mmHg | ppm | rpm
  | mph | kph | psi | lbs? | oz | ft | px | dpi | fps | IU | [°º][CF] | [℃℉]
)"""
_UNIT = rf"""(?:
    (?: {_SPACE}? {_UNIT_SYMBOL} | (?: {_SPACE}?[mglLVWh] | {_SPACE}[st] ) (?![-'’&]|[ ]&apos;) )
    [²³]? (?: / (?:{_UNIT_SYMBOL}|[mglLhs]) [²³]? )? {_WORD_END}
  | °
)"""
# After a word, a closing bracket or a unit, a dash is not a minus sign.
_SIGN = rf"(?<![^\W{UNSPACED_SCRIPTS}]) (?<![-–+%)\]°]) [-+−–±] [$€£¥]?"
_NUMBER = rf"""
    (?:{_SIGN})? (?: (?<![^\s(=+−-]) \. (?=\d) )?
    {_VALUE} (?: [-‑–/⁄:×x~] {_VALUE} )*+ (?P<unit>{_UNIT})?
"""
_PHONE_NUMBER = r"""
    \+\d{1,3} (?=(?:[ ()-]{0,2}\d){7}) (?: [ -]\d{1,8} | [ ]?\(\d{1,4}\)\d{0,4} ){2,6}+
  | \(\d{2,4}\) [ ]? \d{3,4}-\d{4}(?!\d)
  | 0[1-9]\d{0,3} (?:[ ]\d{2,8}){2,4}+
"""
_IDENTIFIER_TAIL = (
    rf"[{_LATIN}0-9]*+ (?: [-./:] (?:[A-Za-z]*+\d[A-Za-z0-9]*+|[A-Z]++{_WORD_END}) )*+"
)
_IDENTIFIER = rf"""
    {_WORD_START} (?:
        {_PHONE_NUMBER}
      | [{_LATIN}0-9]++ (?:_++[{_LATIN}0-9]++)++ (?:\.[a-z]\w*+)*+ (?:\(\))?
      | (?: [{_LATIN}]++ | (?:[A-Z]{{1,20}}+[-‑]){{1,4}}+[A-Z]*+ ) [0-9] {_IDENTIFIER_TAIL}
      | (?! \d++[eEx]\d++{_WORD_END} ) [0-9]++ -? [A-Za-z]++ [0-9] {_IDENTIFIER_TAIL}
      | (?=[0-9a-f]{{8}}-[0-9a-f]{{4}}-) [0-9a-f-]{{36}}
      | [@\#] [A-Za-z][{_LATIN}0-9_]*+
      | [A-Z]:\\ [^\s<>"\u3000-\u303f\uff00-\uffef]+ (?<![.,;:!?)])
      | (?<![/.<-]) (?:~|\.\.?)? (?:/[A-Za-z0-9_.-]++)+ /[A-Za-z0-9_.-]* (?<!\.)
    )
"""

_URL_CHARACTER = rf"""(?:
    [^\s<>"()&«»“”…\u3000-\u303f\uff00-\uffef{DIRECTION_MARKS}]
  | &(?!(?:quot|apos|[lg]t|nbsp|[lr][sd]quo);)
)"""
_URL_TAIL = rf"(?:{_URL_CHARACTER}|\({_URL_CHARACTER}{{0,200}}\))+(?<![.,;:!?'’\]،؟])"
_NAME_CHARACTER = f"[{_LATIN}0-9_-]"
_DOMAINS_AND_EXTENSIONS = (
    "com|org|net|edu|gov|io|eu|uk|txt|csv|json|ya?ml|toml|xml|html?|pdf|docx?|xlsx?|png|jpe?g"
    "|zip|exe|py|js|md"
)
_URL = rf"""
    (?<![A-Za-z]) (?:[a-z]{{2,10}}://|www\.|mailto:) {_URL_TAIL}
  | (?<![{_LATIN}0-9_.-]) (?:{_NAME_CHARACTER}++\.)+ (?:{_DOMAINS_AND_EXTENSIONS}) {_WORD_END}
    (?:(?=/){_URL_TAIL})?
"""
_EMAIL = rf"""
    (?<![{_LATIN}0-9_.+-]) [{_LATIN}0-9_.+-]++ @ {_NAME_CHARACTER}++ (?:\.{_NAME_CHARACTER}++)++
"""

TAG_ATTRIBUTES = r"""(?: \s (?: [^<>=]++ | =\s*+"[^"]*+" | =\s*+'[^']*+' | = ){0,100}+ )?"""
_TAG = rf"</? (?P<tag_name>[A-Za-z][\w:.-]{{0,50}}+) {TAG_ATTRIBUTES} /?> | </?[0-9]{{1,2}}/?>"
_LINK_END = r"""\] (?: \( (?:[^\s()]|\([^\s()]{0,200}\)){1,2000}+ (?:[ ]"[^"]{0,200}")? \) )"""
# The text of a link can be an image.
_LINK = rf"""
    !?\[ (?= (?: [^\[\]]{{0,500}}+ | !\[ [^\[\]]{{0,200}}+ {_LINK_END} ) {_LINK_END} ) | {_LINK_END}
"""
_PRINTF_PREFIX = r"""
    (?<![0-9]) % (?:\(\w{1,50}\)|[0-9]{1,2}\$)? [-+\#0-9.*]{0,8} (?:hh?|ll?|[Lzjt])?
"""
_FIELD = rf"""
    %% | {_PRINTF_PREFIX} [sxXcrpo@] | (?<![0-9]) %[1-9](?![0-9])
  | \{{\{{ [^{{}}]{{0,100}} \}}\}} | \{{% [^{{}}]{{0,200}} %\}} | <% [^<>]{{0,200}} %>
  | [$%\#]? \{{ (?: [^{{}}\s]{{0,100}} | [ ]?[$\w.]{{0,50}}+[ ]? (?:[:!,][^{{}}]{{0,100}})? ) \}}
  | [@$]\( [\w.:-]{{1,50}} \) | \$[A-Za-z_][A-Za-z0-9_]*+
  | \[\[ [^\[\]]{{1,100}} \]\] | \[ (?: [A-Z]{{2,50}} | (?=[A-Za-z]{{0,50}}[0-9_]) \w{{1,50}} ) \]
  | {_WORD_START} __[A-Z0-9][A-Z0-9_]{{0,50}}__
"""
_COUNT_NAME = r"""
    (?: n | num | count | total | \w{1,40}(?:Count|_count) | (?:num|numberOf)[_A-Z]\w{0,40} )
"""
# Fields that the scanner finds, those of catalog formats, and either within Android's xliff:g.
COUNT_FIELD = rf"""(?x) (?:<[\w.-]+:g\b[^<>]*>)? (?:
    % (?: [0-9]+\$ | <\w+> )? [-+\#0-9.,'I\ ]* (?:hh?|ll?|[Lzjt])? (?: [diuf] | <PRI[diu]\w+> )
  | %L?n | ~[:@]*[Dd] | :{_COUNT_NAME} | %\({_COUNT_NAME}\)s
  | [$%\#]? \{{\{{? \s* \$?
    (?: {_COUNT_NAME} (?:[:,][^{{}}]*)? | \w* (?::[^{{}}A-Za-z]*[dfn]|,\s*number) )
    \s* \}}\}}?
) (?:</[\w.-]+:g>)?"""
_ICU_SELECTOR = r"\s*+ [^\s{}]++ \s*+ \{"
_ICU_START = rf"""
    \{{ \s*+ \w++ \s*+,\s*+ (?:plural|selectordinal|select) \s*+, (?:\s*+offset:\s*+\d++)?
    {_ICU_SELECTOR}
"""


@cache
def compile_span_pattern(is_english: bool) -> re.Pattern[str]:
    """Return the alternation of all spans. `Match.lastgroup` names the alternative.

    Outside English, "am" can be a word ("um 9 am Abend"), and a dash can precede one ("-dijo").
    """
    spaced_am = "am" if is_english else r"am(?![ ]\w)"
    option_name = "[A-Za-z]++" if is_english else "[A-Za-z][b-df-hj-np-tv-xz]*+"
    # The final period of "p.m." also ends the sentence if nothing follows it.
    meridiem = rf"""(?:
        {_SPACE}? (?: [aApP]\.[ ]?[mM] (?:\.(?!\s*+$))? | pm | [AP]M | Pm | Am(?![ ]\w) )
      | am | {_SPACE}{spaced_am}
    ) (?![{_LATIN}])"""
    clock_12 = r"(?:1[0-2]|0?[1-9]) (?:[:.][0-5]\d (?::[0-5]\d)?)?"
    alternatives = {
        "markup": rf"""
            <!--.{{0,2000}}?--> | <[!?][A-Za-z\[][^<>]{{0,2000}}>
            | {_WORD_START} _{{3,}}+ {_WORD_END} | [\ufdd0-\ufdef]""",
        # Tokenized corpora spell quotation marks as &apos; and &quot;, which are words to a model.
        "character_reference": r"&(?!apos;|quot;) (?:\#[xX]?[0-9A-Fa-f]{1,7}|[A-Za-z]\w{1,31});",
        "tag": _TAG,
        "link": _LINK,
        "code": r"""
            (?::[a-z]{1,20}:)? (?<!`) (?P<ticks>`{1,3}+) [^`\s][^`]{0,2000}+ (?P=ticks)
            (?![A-Za-z])""",
        "email": _EMAIL,
        "url": _URL,
        "icu_start": _ICU_START,
        "icu_next": rf"\}} {_ICU_SELECTOR}",
        "icu_end": r"\} \s*+ \}",
        "variable": "%[A-Za-z_][A-Za-z0-9_]{1,50}%",
        "numeric_field": rf"{_PRINTF_PREFIX} [diufeg]",
        "field": _FIELD,
        "line_break": r"(?:\\[nrt])++",
        "ellipsis": r"(?<![.…]) (?:\.{3,}+|…++) (?= \s*+ (?:$|</|\\n|\}) | \s++[A-ZÀ-Þ] )",
        "option": rf"""
            (?<![^\s(\[/"'“‘«>{UNSPACED_SCRIPTS}]) (?<![{_LATIN}]/)
            (?: --[A-Za-z] | -[a-z](?!\w) | (?<=.)(?<![.!?>][ ])(?<!>) -{option_name}
                (?![^\W\d{UNSPACED_SCRIPTS}]|['’]\w) )
            (?:[-_]?[A-Za-z0-9]++)*+ (?:={_URL_TAIL})?""",
        "time": rf"""
            {_WORD_START} (?:
                {clock_12} (?:[-–]{clock_12})? {meridiem}
              | (?:2[0-3]|[01]?\d) (?: :[0-5]\d (?::[0-5]\d)? | {_SPACE}?h{_SPACE}?[0-5]\d )
                (?![{_LATIN}]|[-–:.,]?\d)
            )""",
        "identifier": _IDENTIFIER,
        "icu_number": r"\#",
        "suffixed_number": rf"{_WORD_START} [0-9]++ (?!{_UNIT}) [A-Z]++ {_WORD_END}",
        "number": _NUMBER,
    }
    groups = (f"(?P<{name}>{pattern})" for name, pattern in alternatives.items())
    return re.compile("|".join(groups), re.VERBOSE)
