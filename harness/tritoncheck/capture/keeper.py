"""Takes in each request that a server has answered, joins sequences, and counts whatever it cannot keep."""

import pickle
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tritoncheck.capture.heard import MOST_SAMPLE_BYTES, TOO_LARGE, Heard, NotKept
from tritoncheck.capture.varied_set import VariedSet
from tritoncheck.samples.recorded import OPENAI_WAY
from tritoncheck.settings.samples_folder import entry_name
from tritoncheck.support.wording import counted, some_of

REFUSED = "that the server refused, or did not finish"
MOST_MODELS, MOST_STEPS = 1000, 1000
MOST_OPEN_SEQUENCES, MOST_OPEN_BYTES = 1000, 256 << 20
_NO_START = "in a sequence whose start was not seen, or of which only the start was kept"
_OTHER_MODELS = "other models"


@dataclass
class OpenSequence:
    way_in: str
    version: str
    steps: list[bytes] = field(default_factory=list)
    size: int = 0


class Keeper:
    """Any thread may call it. No fault in here may reach the client, so each becomes a line of the summary."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._sets: dict[str, VariedSet] = {}
        self._taken: Counter[str] = Counter()
        self._not_kept: Counter[tuple[str, str]] = Counter()  # by model and reason
        self._losses: set[tuple[str, str]] = set()
        self._open: dict[tuple[str, object], OpenSequence] = {}  # by model and id; the longest idle comes first
        self._open_bytes = 0

    @property
    def sample_count(self) -> int:
        return sum(kept.count for kept in self._sets.values())

    def take(self, model: str, read: Callable[[], Heard]) -> None:
        """`model` is only for the summary, if the request cannot be read."""
        try:
            heard = read()
            model = heard.model
            with self._lock:
                self._add(heard)
        except NotKept as why:
            self.pass_over(model, str(why))
        except OSError as error:
            self.pass_over(model, f"that could not be written ({error.strerror})")
        except Exception:  # whose message may quote the request
            self.pass_over(model, "that tritoncheck could not read")

    def pass_over(self, model: str, why: str) -> None:
        with self._lock:
            is_bounded = (model, why) in self._not_kept or len(self._not_kept) < MOST_MODELS
            self._not_kept[model if is_bounded else _OTHER_MODELS, why] += 1

    def finish(self) -> None:
        """Keeps the sequences that never ended, as far as they came."""
        with self._lock:
            while self._open:
                self._close(next(iter(self._open)))

    def summary(self, models: Iterable[str] = ()) -> Iterator[str]:
        """`models` are those that a client could have asked."""
        for model, kept in sorted(self._sets.items()):
            yield f"{_shown(model)}: kept {counted(kept.count, 'sample')} of {counted(self._taken[model], 'request')}."
        for model, loss in sorted(self._losses):
            yield f"{_shown(model)}: {loss}."
        for (model, why), count in sorted(self._not_kept.items()):
            yield f"{_shown(model)}: not recorded: {counted(count, 'request')} {why}."
        if idle := sorted(set(models) - {*self._taken, *(model for model, _ in self._not_kept)}):
            yield f"No request came for {', '.join(some_of(idle))}. A model without samples gets only made-up ones."

    def _add(self, heard: Heard) -> None:
        if heard.model not in self._sets and len(self._sets) >= MOST_MODELS:
            raise NotKept(f"beyond the first {MOST_MODELS:,} models")
        step = pickle.dumps(heard.body)
        if len(step) > MOST_SAMPLE_BYTES:
            raise NotKept(TOO_LARGE)
        if identity := heard.marks.get("sequence_id"):
            self._add_step((heard.model, identity), heard, step)
        else:
            self._set_of(heard.model).offer(heard.way_in, heard.version, [step])
        self._taken[heard.model] += 1
        if heard.way_in == OPENAI_WAY:
            self._losses.add((heard.model, "it has OpenAI bodies, which `run` and `compare` cannot send yet"))

    def _add_step(self, key: tuple[str, object], heard: Heard, step: bytes) -> None:
        if heard.marks.get("sequence_start"):
            self._close(key)
            self._open[key] = OpenSequence(heard.way_in, heard.version)
        if key not in self._open:
            raise NotKept(_NO_START)
        if self._open[key].size + len(step) > MOST_SAMPLE_BYTES:
            self._close(key)
            raise NotKept(_NO_START)
        self._open[key] = sequence = self._open.pop(key)
        sequence.steps.append(step)
        sequence.size += len(step)
        self._open_bytes += len(step)
        if heard.marks.get("sequence_end") or len(sequence.steps) >= MOST_STEPS:
            self._close(key)
        while len(self._open) > MOST_OPEN_SEQUENCES or self._open_bytes > MOST_OPEN_BYTES:
            self._close(next(iter(self._open)))

    def _close(self, key: tuple[str, object]) -> None:
        if (sequence := self._open.pop(key, None)) and sequence.steps:
            self._open_bytes -= sequence.size
            try:
                self._set_of(key[0]).offer(sequence.way_in, sequence.version, sequence.steps)
            except OSError as error:
                self.pass_over(key[0], f"that could not be written ({error.strerror})")

    def _set_of(self, model: str) -> VariedSet:
        if model not in self._sets:
            self._sets[model] = VariedSet(self._folder / entry_name(model))
        return self._sets[model]


def _shown(model: str) -> str:
    """A client chooses the name, and may put anything in it."""
    return "".join(each if each.isprintable() else "?" for each in model[:100]) or "The OpenAI API"
