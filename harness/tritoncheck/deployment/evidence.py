"""Writes a server's evidence into the run's folder: its log, command, configs, GPU samples and failing requests."""

import json
import re
import shlex
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from tritoncheck.record.schema import PRIVATE, Diagnosis
from tritoncheck.settings.file import Settings
from tritoncheck.support import privacy, redaction
from tritoncheck.support.errors import BadInput, Infrastructure
from tritoncheck.support.failures import Runaway

_LONGEST_PENDING = 1 << 20
_LONGEST_SECRET = 1 << 14
_CRASH = re.compile(r"Signal \((6|11)\) received\.")


@dataclass(eq=False)
class ServerLog:
    folder: Path  # the server's evidence
    exit_code: int | None = None  # only if it ended without being asked to
    out_of_memory: bool = False
    # What the server really printed, for checks to read. It is in memory alone, since it may hold secrets.
    printed: bytearray = field(default_factory=bytearray)

    is_private: bool = False  # the server may have been sent the user's samples
    diagnosed_lines: Container[int] | None = None  # the indexes of the lines that a diagnosis reads, if not all

    @property
    def line_count(self) -> int:
        return self.printed.count(b"\n")

    def diagnose_only_what_follows(self) -> None:
        """Sets aside the failures so far, which have been told, so that they are not blamed for a later one."""
        self.diagnosed_lines = range(self.line_count, sys.maxsize)

    @property
    def path(self) -> Path:
        """The path of the whole stored log, which is cleared of secrets."""
        return (self.private_folder() if self.is_private else self.folder) / "server.log"

    def private_folder(self) -> Path:
        """Returns the folder for whatever of this server's may hold a sample."""
        folder = self.folder.parents[1] / PRIVATE / self.folder.name
        if not folder.exists():
            privacy.private_folder(folder.parent)
            folder.mkdir(0o700, exist_ok=True)
        return folder

    def text(self) -> str:
        return bytes(self.printed).decode(errors="replace")


class ServerEvidence:
    def __init__(self, folder: Path, settings: Settings) -> None:
        folder.mkdir(parents=True)
        self.log = ServerLog(folder)
        self.log.path.touch()
        self.log_bytes = 0
        self.crash: signal.Signals | None = None  # as Triton's own handler has announced it
        self._most_mib = settings.bounds.log_mib
        self._users_env = settings.server.env
        self._pending = b""
        self._failure: OSError | None = None
        self._writing = threading.Lock()

    def make_private(self) -> None:
        """Goes on with the log under `private/`, before the server gets a sample. Its start stays public too."""
        with self._writing, self.log.path.open("r+b") as public:
            self.log.is_private = True
            with open(self.log.path, "wb", opener=privacy.for_the_owner) as whole:
                shutil.copyfileobj(public, whole)
            public.write(f"\n[The log may quote samples from here on. It is whole in {PRIVATE}/.]\n".encode())

    def add_output(self, chunk: bytes) -> None:
        """Adds output to the log in whole lines, so that no secret is split. Output past the size limit is dropped."""
        self.log_bytes += len(chunk)
        if self._is_past_its_bound():
            self._pending = b""
            return
        self.log.printed += chunk
        lines, newline, self._pending = (self._pending + chunk).rpartition(b"\n")
        if lines or newline:
            self._write_log(_cleared(lines + newline))
        if len(self._pending) > _LONGEST_PENDING:
            cleared = _cleared(self._pending)
            self._write_log(cleared[:-_LONGEST_SECRET])
            self._pending = cleared[-_LONGEST_SECRET:]
        if b"Signal (" in lines and (crash := _CRASH.search(lines.decode(errors="replace"))):
            self.crash = signal.Signals(int(crash[1]))

    def flush(self) -> None:
        pending, self._pending = self._pending, b""
        self._write_log(_cleared(pending))

    def require_whole(self) -> None:
        """Raises if part of the log was lost, since a check may rely on a line being absent."""
        if self._is_past_its_bound():
            raise Runaway(f"the server wrote more than {self._most_mib} MiB of log (bounds.log_mib).")
        if self._failure:
            raise Infrastructure(f"Could not write {self.log.path}: {self._failure.strerror}.")

    def read_log(self) -> str:
        self.require_whole()
        return self.log.text()

    def keep_command(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Stores the command line. The user's variables appear by name only, however short their values are."""
        users = self._users_env
        values = {name: f"${name}" if users.get(name) == value else value for name, value in env.items()}
        words = [*(f"{name}={value}" for name, value in values.items()), *command]
        self.keep("command.txt", shlex.join(map(redaction.clear, words)) + "\n")

    def keep_configs(self, repositories: Iterable[Path]) -> None:
        for repository in repositories:
            for pattern in ("*/config.pbtxt", "*/*/model.json", "*/*/model.yaml"):
                for config in repository.glob(pattern):
                    text = config.read_text("utf-8", "replace")
                    redaction.hide_secrets_in(text)
                    self.keep(f"models/{config.relative_to(repository)}", text)

    def keep_reply(self, reply: object) -> None:
        reply = redaction.clear_replies(reply)
        if not self.log.is_private:
            self.keep_json("replies.jsonl", reply)
            return
        path = self.log.private_folder() / "replies.jsonl"
        with open(path, "a", encoding="utf-8", opener=privacy.for_the_owner) as file:
            file.write(redaction.clear(json.dumps(reply, default=vars)) + "\n")

    def keep_json(self, name: str, entry: Any) -> None:
        self.keep(name, json.dumps(entry, default=vars) + "\n")

    def keep(self, name: str, text: str) -> None:
        path = self.log.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(redaction.clear(text))

    def _is_past_its_bound(self) -> bool:
        return self.log_bytes > self._most_mib << 20

    def _write_log(self, data: bytes) -> None:
        try:
            with self._writing, self.log.path.open("ab") as file:
                file.write(data)
        except OSError as error:
            self._failure = error  # and keep reading, or the server would block on its output


def _cleared(data: bytes) -> bytes:
    return redaction.clear(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def diagnose_log(log: ServerLog) -> Diagnosis:
    from tritoncheck import diagnosis  # which is slow to import

    try:
        with log.path.open("rb") as file:
            read = file if log.diagnosed_lines is None else _blank_but_for(log.diagnosed_lines, file)
            return diagnosis.diagnose(read, exit_code=log.exit_code, out_of_memory=log.out_of_memory)
    except (BadInput, OSError):  # it has printed nothing that Triton would
        return Diagnosis()


def _blank_but_for(kept: Container[int], lines: Iterable[bytes]) -> BytesIO:
    return BytesIO(b"".join(line if index in kept else b"\n" for index, line in enumerate(lines)))


def folder_name(check_id: str) -> str:
    return re.sub(r"[^\w.-]+", "-", check_id, flags=re.ASCII).strip("-")[:150]


def excerpt(log: ServerLog, around: int | None) -> str:
    """Returns the log's lines around the line number `around`, or its last lines if that is None."""
    with suppress(OSError), log.path.open(encoding="utf-8", errors="replace", newline="\n") as file:
        lines = islice(file, max(around - 6, 0), around + 24) if around else file
        return "".join(line if len(line) < 400 else f"{line[:400]}…\n" for line in deque(lines, maxlen=30))
    return ""
