"""Clearing a text of secrets for a reader who needs the rest of it, such as the judge.

This goes by patterns, so names of hosts, files and customers stay. A live query is stricter: see `kb.live.query`.
"""

import getpass
import os
import re
import socket
from contextlib import suppress

REDACTED = "[redacted]"

_PASSWORD = r"(?:pass(?:word|wd|phrase)|(?<![a-z])pass|pwd)"
_SECRET = (
    rf"(?:{_PASSWORD}|secret|(?<!unexpected )(?<!os_)(?<!pad_)token|credentials?|(?<![a-z])sig|cookie|session[_-]?id"
    r"|authorization|(?<![a-z])auth|(?<![a-z])pin"
    r"|(?:api|access|secret|private|account|licen[cs]e|signing)[ _-]?key|_key)"
)
_QUOTED = r"(?:b?\\?'[^'\n]{0,500}'|\\?\"[^\"\n]{0,500}\"|\{[^{}\n]{0,500}\})"
_VALUE = rf"(?:{_QUOTED}|[^\s,;&'\"]+)"

# Of each match, only the first group stays.
_KINDS = {
    "private_key": r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.)*?(?:END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    "in_url": r"(://)[^\s/]{1,300}(?=@)",
    "header": r"((?i:\b(?:bearer|authorization: basic|authorization: token|cookie:)) )[^\n'\"]+",
    # A password may have spaces, so without quotes it takes the rest of its line.
    "password": rf"((?i:{_PASSWORD})(?: for \S{{1,80}})?\\?['\"]?(?: *: +| +=>? +))(?:{_QUOTED}|[^\n,;]+)",
    "assigned": rf"((?i:{_SECRET})(?: provided| is| was)?\\?['\"]?[ \t]{{0,40}}(?::(?!:)|=>?)[ \t]*){_VALUE}",
    "said": rf"((?i:\b(?:password|passphrase|secret|api key|token)(?: is| was)? "
    rf"|identified (?:with \w+ )?by )){_QUOTED}",
    "element": rf"(<\w{{0,30}}(?i:{_SECRET})>)[^<\n]+",
    "option": rf"((?i:--[\w-]{{0,30}}{_SECRET})(?:['\"], | )){_VALUE}",
    "short_option": rf"(\b(?:(?:mysql|mariadb|mongo|sshpass|sqlcmd|docker login)[^\n]{{0,200}}?[ '\"]-[pP]"
    rf"|redis-cli[^\n]{{0,200}}?[ '\"]-a|curl[^\n]{{0,200}}?[ '\"](?:-u|--user))(?:['\"], | )?){_VALUE}",
    "chinese": r"((?:密码|密钥|令牌|口令)(?:错误|无效|不正确)?[:：=为是 ]{1,3})[!-~]+",
    "prefixed_token": r"()\b(?:gh[pousr]_|github_pat_|glpat-|hf_(?=[A-Za-z]{20})|[sr]k[-_]|xox\w-|A[KS]IA|AIza|eyJ)"
    r"[\w.+/=-]{6,}",
    "e_mail": r"()(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+){0,5}\.[A-Za-z]{2,}\b",
    "ip_address": r"()(?<![\w.])(?:10|192\.168|172\.[123]\d|[2-9]\d|[12]\d\d)(?:\.\d{1,3}){2,3}(?<!127\.0\.0\.1)(?=:\d)"
    r"|(?<![\w.])(?:10\.\d{1,3}|192\.168|172\.[123]\d)\.\d{1,3}\.\d{1,3}(?![\w.]\d)",
    "card_number": r"()\b\d{4}(?:[ -]\d{4}){3}\b",
    "user_folder": r"([/\\](?:home|Users)[/\\]{1,2})[^/\\\s'\"]+",
}
_PATTERNS = [re.compile(pattern, re.ASCII) for pattern in _KINDS.values()]
_LONG_RUN = re.compile(r"(?<![\w+])[A-Za-z0-9+]{16,}={0,2}", re.ASCII)
_SWITCH = re.compile(r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_SECRET_VARIABLE = re.compile(r"TOKEN(?!IZER)|SECRET|PASSW|_KEY|CREDENTIAL")
_COMMON_ACCOUNTS = {"root", "user", "admin", "runner", "localhost", "ubuntu", "python", "data", "work", "test"}


def _own_names() -> set[str]:
    """The names of this machine and its user, and the secrets in its environment."""
    names = {socket.gethostname().partition(".")[0]}
    with suppress(OSError, KeyError):
        names.add(getpass.getuser())
    names |= {value for name, value in os.environ.items() if len(value) >= 6 and _SECRET_VARIABLE.search(name)}
    return {name for name in names if len(name) >= 3 and name.lower() not in _COMMON_ACCOUNTS}


def _unless_random(run: re.Match[str]) -> str:
    """Redact a generated key, which switches between small letters, capitals and digits far more than a name does."""
    return REDACTED if not run[0].startswith("0x") and len(_SWITCH.findall(run[0])) * 3 > len(run[0]) else run[0]


def without_secrets(text: str) -> str:
    """Passwords, keys, tokens, addresses, and the names of this machine and its user become `REDACTED`."""
    for pattern in _PATTERNS:
        text = pattern.sub(lambda found: (found[1] or "") + REDACTED, text)
    for name in sorted(_own_names(), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", REDACTED, text, flags=re.IGNORECASE | re.ASCII)
    return _LONG_RUN.sub(_unless_random, text)
