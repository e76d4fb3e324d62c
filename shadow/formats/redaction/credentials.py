"""Finds keys, tokens and passwords, but not the code and documentation that only name one."""

import base64
import re
from collections.abc import Iterator

from shadow.formats.redaction.matches import Match, follows

_VENDOR_PREFIXES = (
    r"sk-|sk_|rk_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|xapp-|xai-|gsk_|hf_|whsec_|npm_|pypi-|shpat_|pplx-"
    r"|GOCSPX-|AIza|ya29\.|SG\.[\w-]{16,32}\."
)
_VENDOR_KEY = re.compile(rf"(?<![\w-])(?:{_VENDOR_PREFIXES})(?P<value>[\w-]{{16,}}+)", re.ASCII)
_UNMISTAKABLE_KEY = re.compile(
    r"""(?<![\w-]) (?: A[KS]IA[A-Z\d]{16}\b
        | eyJ[\w-]{8,}+ \.[\w-]{8,}+ \.[\w-]*+
        | -----BEGIN[A-Z ]{1,20}PRIVATE[ ]KEY----- [\w+/=\s\\]*+ (?:-----END[A-Z ]{1,20}PRIVATE[ ]KEY-----)?
        | hooks\.slack\.com/services/[\w/]{20,}+ )""",
    re.ASCII | re.VERBOSE,
)
_KEY_HINT = re.compile(rf"{_VENDOR_PREFIXES}|A[KS]IA|eyJ|PRIVATE|hooks\.")

_ASSIGNED = r"""[\\"']{0,2} [ ]? (?P<sign> =>|:=|[:=] | \bis\b:? ) [ ]? [\\"'`]{0,2}"""
_NAMED_KEY = re.compile(
    rf"""(?: bearer[ ] | authorization:[ ]token[ ]
        | (?: (?:api|secret|access|account|private|signing|master|subscription|license|encryption)[ _-]?key
            | secret | token | [?&]sig(?:nature)? | _key | [?&]key ) {_ASSIGNED} )
    (?P<value> [\w./+~%-]{{12,}}+ =*+ ) (?![(\[])""",
    re.ASCII | re.VERBOSE | re.IGNORECASE,
)
_BASIC_AUTH = re.compile(r"\b[Bb]asic (?P<value>(?:[A-Za-z\d+/]{4}){2,}+(?:[A-Za-z\d+/]{2,3}={1,2})?)")
# Keys and tokens with these names mark a place in a list or a record, and give access to nothing.
_HARMLESS_NAME = re.compile(
    r"(?:page|next|continuation|sync|cursor|idempotency|cache|primary|foreign|partition|sort|object|public)_?\Z",
    re.IGNORECASE,
)

_PASSWORD_HINTS = (
    "passw",
    "passphr",
    "_pass",
    "mot de passe",
    "pwd",
    "contraseña",
    "senha",
    "密码",
    "パスワード",
)
_NAMED_PASSWORD = re.compile(
    rf"""(?P<name> pass(?:word|wd|wort|phrase) | (?<![a-z])pwd | _pass | contraseña | senha | mot[ ]de[ ]passe
        | 密码是? | パスワード ) {_ASSIGNED}
    (?: (?<=["'`]) (?P<quoted> [^\n"'`\\]{{4,128}}+ ) | (?P<bare> [^\s"'`\\;,]{{4,}}+ ) )""",
    re.VERBOSE | re.IGNORECASE,
)
_LOGIN_PASSWORD = re.compile(
    r"""://[^\s:/@]{0,128}:(?P<in_url>[^\s/"']{1,128})@[\w\[]
    | [ ](?:-u|--user)[ ]['"]?[^\s:]{1,128}:(?P<in_command>[^\s'"]{5,128})
    | [ ]--password[ ](?P<as_option>[^\s'"-][^\s'"]{3,128})""",
    re.VERBOSE,
)

# Words and short numbers, as in a name that a person made up: fetch_token_v2, YOUR-KEY-HERE, apiKeyFromEnv.
_WORD = r"(?:[A-Z]?[a-z]{1,14}+(?:[A-Z][a-z]{2,14}+)*+|[A-Z]{1,14}+)?+\d{0,2}+"
_MADE_OF_WORDS = re.compile(rf"{_WORD}(?:[_./-]{_WORD})*+")
_PLACEHOLDER = re.compile(r"\$[A-Z_{(]|[{<\[/]|%[s(]|(.)\1+$|pass(?:word)?$|(?i:your|change_?me)")
_EXPRESSION = re.compile(r"\(?[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*[(\[]|[A-Za-z_]\w*(?:[._][A-Za-z_]\w*)+\W*$")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*[.:!?)\]]*")


def find_keys(text: str) -> Iterator[Match]:
    """Finds API keys and tokens by a vendor's shape or the name before them, and Basic credentials."""
    if _KEY_HINT.search(text):
        for found in _UNMISTAKABLE_KEY.finditer(text):
            yield Match(*found.span(), found[0])
        for found in _VENDOR_KEY.finditer(text):
            if _looks_random(found["value"]):
                yield Match(*found.span(), found[0])
    if _mentions(text, "key", "token", "secret", "bearer", "sig=", "signature="):
        for found in _NAMED_KEY.finditer(text):
            value = found["value"].rstrip(".")
            if _looks_random(value) and not follows(_HARMLESS_NAME, text, found.start()):
                yield Match(found.start("value"), found.start("value") + len(value), value)
    if _mentions(text, "basic "):
        for found in _BASIC_AUTH.finditer(text):
            if re.fullmatch(rb"[ -~]*:[ -~]*", base64.b64decode(found["value"] + "==")):
                yield Match(*found.span("value"), found["value"])


def find_passwords(text: str) -> Iterator[Match]:
    """Finds passwords that are assigned to a name, or given in a URL or on a command line."""
    if _mentions(text, *_PASSWORD_HINTS):
        for found in _NAMED_PASSWORD.finditer(text):
            value = found["quoted"] or found["bare"].rstrip(".)")
            if _is_password(value, found):
                start = found.start("quoted" if found["quoted"] else "bare")
                yield Match(start, start + len(value), value)
    if _mentions(text, "://", " -u ", " --"):
        for found in _LOGIN_PASSWORD.finditer(text):
            group = found.lastgroup or 0
            if not _PLACEHOLDER.match(found[group]):
                yield Match(*found.span(group), found[group])


def _is_password(value: str, assignment: re.Match[str]) -> bool:
    if _PLACEHOLDER.match(value):
        return False
    if assignment["quoted"]:
        # Code that prints "Password: " closes a quote there, and a form's label mentions the word again.
        return not (value.startswith((" ", ")", ",")) or (" " in value and "password" in value.lower()))
    if _EXPRESSION.match(value):
        return False
    # In prose and code a plain word follows the name. In a connection string or a .env file it is the value.
    is_setting = assignment["name"][-1].isupper() or assignment["name"][0].isupper()
    is_unspaced_assignment = assignment["sign"] == "=" and " " not in assignment[0]
    return (is_setting and is_unspaced_assignment) or not _PLAIN_WORD.fullmatch(value)


def _looks_random(value: str) -> bool:
    is_one_character_repeated = len(set(value.strip("_-."))) <= 2
    return not (is_one_character_repeated or _MADE_OF_WORDS.fullmatch(value))


def _mentions(text: str, *words: str) -> bool:
    """Returns whether the text has any of the words. This spares most text the slower patterns."""
    lowered = text.lower()
    return any(word in lowered for word in words)
