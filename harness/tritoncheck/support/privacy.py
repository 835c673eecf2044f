"""Keeps the user's samples out of everything that is public: the terminal, the record and the reports.

Once a server has been sent them, whatever it says may quote them, in any form. So a message holds only a placeholder
for what the server said. Cutting or escaping the message can then leak nothing, and `revealed` gives the whole of it.
"""

import os
import re
from pathlib import Path

from tritoncheck.support.redaction import clear_reply

WITHHELD = "[see private/]"
GITIGNORE = "# tritoncheck keeps here what may hold your samples.\n*\n"
_PLACEHOLDER = re.compile(r"\[private (\d+)\]")

_numbers: dict[str, int] | None = None  # of each text that is withheld; None while there are no samples to protect


def withhold() -> None:
    global _numbers
    _numbers = _numbers or {}


def reset() -> None:
    global _numbers
    _numbers = None


def is_withholding() -> bool:
    return _numbers is not None


def private(said: object) -> str:
    """Returns what stands in a message for something that came from the server or from a sample."""
    text = clear_reply(str(said))
    if _numbers is None:
        return text
    return f"[private {_numbers.setdefault(text, len(_numbers))}]"


def public(message: str) -> str:
    return _PLACEHOLDER.sub(WITHHELD, message) if _numbers else message


def revealed(message: str) -> str:
    texts = list(_numbers or ())

    def reveal(text: str, below: int) -> str:
        return _PLACEHOLDER.sub(lambda at: reveal(texts[n], n) if (n := int(at[1])) < below else at[0], text)

    return reveal(message, len(texts))


def private_folder(folder: Path) -> Path:
    """Makes a folder that only its owner can enter, and that git ignores."""
    folder.mkdir(0o700, exist_ok=True)
    folder.chmod(0o700)  # a copy that was restored from an archive may have lost its mode
    (folder / ".gitignore").write_text(GITIGNORE)
    return folder


def for_the_owner(path: str, flags: int) -> int:
    """An `opener` for `open`, so that a private file stays so when it is copied out of its folder."""
    return os.open(path, flags, 0o600)
