"""Keeping the passwords in URIs out of what is printed."""

import re
from urllib.parse import quote, unquote

_PASSWORDS = (re.compile(r"(://[^\s:/]*:)(\S+)(?=@)"), re.compile(r"([?&]password=)([^\s&]+)"))


def redact(text: str, uri: str = "") -> str:
    """Hide the passwords of URIs in `text`, and that of `uri` wherever it appears."""
    for password in (match[2] for pattern in _PASSWORDS for match in pattern.finditer(uri)):
        for spelling in (password, unquote(password), quote(password, safe="")):
            text = text.replace(spelling, "***")
    for pattern in _PASSWORDS:
        text = pattern.sub(r"\1***", text)
    return text
