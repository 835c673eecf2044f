"""Writes and reads the files under `private/` that a record names. It holds their hashes, so they are salted."""

import hashlib
import json
import secrets
from pathlib import Path

from tritoncheck.record.model_facts import Answers, StoredOutputs, TextReplies
from tritoncheck.support.errors import BadInput
from tritoncheck.support.privacy import for_the_owner


def store(content: bytes, samples: int, file: Path, run_folder: Path) -> StoredOutputs:
    with open(file, "wb", opener=for_the_owner) as stored:
        stored.write(content)
    digest = hashlib.sha256(content).hexdigest()
    return StoredOutputs(file=str(file.relative_to(run_folder)), sha256=digest, samples=samples)


def read(stored: StoredOutputs, run_folder: Path) -> bytes:
    file = run_folder / stored.file
    try:
        content = file.read_bytes()
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}. Keep a baseline's whole folder.") from None
    if hashlib.sha256(content).hexdigest() != stored.sha256:
        raise BadInput(f"{file} has changed since its run.")
    return content


def move_replies(answers: Answers, folder: Path, run_folder: Path) -> None:
    if answers.replies:
        content = json.dumps({"salt": secrets.token_hex(), "replies": [r.model_dump() for r in answers.replies]})
        file = folder / f"replies-{secrets.token_hex(4)}.json"
        answers.stored_replies, answers.replies = store(content.encode(), answers.samples, file, run_folder), []


def with_replies(answers: Answers, run_folder: Path) -> Answers:
    if not answers.stored_replies:
        return answers
    replies = json.loads(read(answers.stored_replies, run_folder))["replies"]
    return answers.model_copy(update={"replies": list(map(TextReplies.model_validate, replies))})
