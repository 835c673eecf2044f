"""Follows a server from start to end, and finds the innermost error of its first real failure."""

from collections import Counter
from collections.abc import Iterable

from tritoncheck.diagnosis.events import FAILING, Kind, LogEvent
from tritoncheck.diagnosis.formats import parse, seconds_of_day
from tritoncheck.diagnosis.knowledge import LINES
from tritoncheck.diagnosis.line_kinds import MILESTONES

KEPT_EVENTS = 500
MOST_LOADS = 5000  # followed at one time
DISTANT_LINES = 1000  # a server that logs this much after an error has outlived it
NEARBY_LINES = 5
STRAY_LINES = 10
RELAY_SECONDS = 0.02


class Story:
    def __init__(self, events: Iterable[LogEvent]) -> None:
        self.seen: dict[Kind, LogEvent] = {}  # the first of each milestone
        self.loading: dict[str | None, LogEvent] = {}  # by model, until it has loaded
        self.trouble: list[LogEvent] = []  # complaints that the server has not been seen to survive
        self.failure: LogEvent | None = None  # the first of them that is fatal
        self.later: list[LogEvent] = []  # complaints after that failure had played out
        self.set_aside: list[LogEvent] = []
        self.progressed_at = 0  # the line of the latest milestone
        self._loads: Counter[str | None] = Counter()  # each rank loads its own copy of a model
        self._driver: LogEvent | None = None
        self._outlived: list[LogEvent] = []  # errors of a serving server, which count unless worse follows
        self._serving = self._stopping = self._engine_stopping = self._over = False
        self._load_began_at = self._loaded_at = 0

        for event in events:
            if event.kind in MILESTONES:
                self._milestone(event)
            else:
                self._complaint(event)
            if len(self.later) >= KEPT_EVENTS:
                break  # nothing further can change the answer
        if not self.failure and self._outlived:
            self._survive()
            self.trouble, self._load_began_at, self._loaded_at = self._outlived, 0, 0
        elif not self.failure and not self.loading and self.trouble and self.trouble[-1].number < self._loaded_at:
            self._survive()

    def _complaint(self, event: LogEvent) -> None:
        if event.kind is Kind.DRIVER:
            self._driver = self._driver or event
        if event.kind in (Kind.NOISE, Kind.DRIVER) or self._relayed_from_load(event) or self._was_asked_for(event):
            self._set_aside([event])
            return
        if self._over:
            self.later.append(event)
            return
        if not self.failure:
            if self._stopping and (not event.fatal or LINES["forced_stops"].search(event.message)):
                event.kind, event.fatal = Kind.SUSPECT, False
            if self._serving and self.trouble and event.number - self.trouble[-1].number > DISTANT_LINES:
                self._move_on()
            self.failure = event if event.fatal else None
        if len(self.trouble) >= KEPT_EVENTS:
            del self.trouble[KEPT_EVENTS // 2]  # the first and the latest are the ones that matter
            self._over = self.failure is not None and self.failure is not event
        self.trouble.append(event)

    def _was_asked_for(self, event: LogEvent) -> bool:
        """Tells whether this is vLLM reporting the end of an engine that Triton was stopping."""
        return (self._stopping or self._engine_stopping) and bool(LINES["engine_ends"].search(event.message))

    def _relayed_from_load(self, event: LogEvent) -> bool:
        """Tells whether a Python model logged this while loading.

        Such lines are passed on afterwards, so they can trail the server's readiness.
        """
        if Kind.READY not in self.seen or self.trouble or ".py:" not in parse(event.line).source:
            return False
        ready, logged = seconds_of_day(self.seen[Kind.READY].line), seconds_of_day(event.line)
        return ready is not None and logged is not None and 0 <= logged - ready < RELAY_SECONDS

    def _milestone(self, event: LogEvent) -> None:
        if event.kind in (Kind.ENGINE_STOPPING, Kind.UNLOADED):
            self._engine_stopping = event.kind is Kind.ENGINE_STOPPING
            return
        self.seen.setdefault(event.kind, event)
        self.progressed_at = event.number
        if self.failure:
            # A log that opens on the tail of one failure may go on to show the next one whole.
            explained = any(_of_kind(self.trouble, Kind.ERROR, Kind.CRASH))
            self._over |= explained and event.kind in (Kind.READY, Kind.STARTING)
        elif event.kind is Kind.LOADING and len(self.loading) < MOST_LOADS:
            self._begin_load(event)
        elif event.kind is Kind.LOADED:
            self._end_load(event)
        elif event.kind is Kind.MODEL_TABLE:
            self._end_loads()
        elif event.kind is Kind.READY and not self._serving:
            self._serving = True
            self._end_loads()
            self._survive()
        elif event.kind is Kind.STOP_REQUESTED:
            self._stopping = True
        elif event.kind is Kind.STARTING and (self._serving or self._stopping):
            self._move_on()
            self._serving = self._stopping = False

    def _begin_load(self, event: LogEvent) -> None:
        if not self.loading:
            self._load_began_at = event.number
            if self._serving:
                self._move_on()
        first = self.loading.setdefault(event.model, event)
        if first is event or (not self._serving and parse(first.line).message == parse(event.line).message):
            self._loads[event.model] += 1

    def _end_load(self, event: LogEvent) -> None:
        self._loaded_at = event.number
        if event.model in self.loading:
            self._loads[event.model] -= 1
            if not self._loads[event.model]:
                del self.loading[event.model], self._loads[event.model]
            if self._serving and not self.loading:
                self._survive()

    def _end_loads(self) -> None:
        """Counts every load as ended, since TensorRT-LLM's worker ranks never report the end of their load."""
        self.loading.clear()
        self._loads.clear()

    def _survive(self) -> None:
        self._set_aside(self.trouble)
        self.trouble = []

    def _move_on(self) -> None:
        if not self._outlived and any(_of_kind(self.trouble, *FAILING)):
            self._outlived, self.trouble = self.trouble, []
        self._survive()

    def _set_aside(self, events: list[LogEvent]) -> None:
        self.set_aside += events[: KEPT_EVENTS - len(self.set_aside)]

    def culprit(self) -> LogEvent | None:
        """Returns the event that best says why the server failed. A wrapper means that the log lacks the cause."""
        # What a server complained of before it began the load did not stop it.
        best = self._innermost([event for event in self.trouble if event.number >= self._load_began_at])
        if best is None:
            return self._driver if self._stopped_by_driver() else None
        if self._driver and (best.kind is Kind.WRAPPER or LINES["needs_gpu"].search(best.message)):
            return self._driver
        return self._innermost(self.trouble) if best.kind is Kind.WRAPPER else best

    def _stopped_by_driver(self) -> bool:
        """Tells whether the log ends with no sign that the server got past its trouble with the driver."""
        if self._driver and LINES["banner"].search(self._driver.message):
            return self.seen.keys() <= {Kind.STARTING, Kind.LOADING}
        return self.seen.keys() <= {Kind.STARTING}

    def _innermost(self, events: list[LogEvent]) -> LogEvent | None:
        crashes = _of_kind(events, Kind.CRASH)
        if crashes:  # whatever follows a death is its fallout
            events = events[: events.index(crashes[0]) + 1]
        if not (failing := _of_kind(events, *FAILING)):
            return None
        errors = _of_kind(failing, Kind.ERROR)
        if stated := next((event for event in errors if event.fatal), None):
            # A fault in a config is found before any load, and has no inner layer.
            if Kind.STARTING in self.seen and Kind.LOADING not in self.seen and stated.model:
                return stated
            errors = self._able_to_explain(stated, errors)
        symptoms = _of_kind(failing, Kind.SYMPTOM)
        if symptoms and not (errors and errors[0].number < symptoms[0].number):
            errors = _suspects_up_to(symptoms[0], events) + errors
        return errors[0] if errors else _best_short_of_an_error(events, crashes)

    def _able_to_explain(self, stated: LogEvent, errors: list[LogEvent]) -> list[LogEvent]:
        """Returns the errors that may be the inner cause of the failure that Triton has stated."""
        # An error that another model's success followed may have been that model's.
        errors = [event for event in errors if event.number > self._loaded_at] or errors
        # Python code also prints errors that it goes on to handle, and those cannot explain a known cause.
        if advice := stated.advice:
            errors = [e for e in errors if e.is_native or e.advice is advice or stated.message in e.reraised_as]
        return _without_strays(errors or [stated], stated)


def _best_short_of_an_error(events: list[LogEvent], crashes: list[LogEvent]) -> LogEvent:
    """`events` end at the first crash, and `crashes` has the later ones too."""
    failing, symptoms = _of_kind(events, *FAILING), _of_kind(events, Kind.SYMPTOM)
    # A killed process leaves no last words, so the others complain of it before the kill is reported.
    if kill := next((event for event in crashes if LINES["kills"].search(event.message)), None):
        return kill
    if crashes and not symptoms:
        suspects = _of_kind(events, Kind.SUSPECT)
        return next((event for event in suspects if event.number >= crashes[0].number - NEARBY_LINES), crashes[0])
    return (symptoms or _suspects_up_to(failing[0], events) or _of_kind(failing, Kind.PREFACE) or failing)[0]


def _suspects_up_to(last: LogEvent, events: list[LogEvent]) -> list[LogEvent]:
    return [event for event in _of_kind(events, Kind.SUSPECT) if event.number <= last.number]


def _without_strays(errors: list[LogEvent], stated: LogEvent) -> list[LogEvent]:
    """Drops the unfamiliar errors that a load went on well past, before it failed with a familiar one."""
    leading_up = (event for event in errors if event.number <= stated.number)
    first = next((event for event in leading_up if event.is_familiar or event.message in stated.message), None)
    if first is None or not stated.is_familiar:
        return errors
    return [event for event in errors if event.number >= first.number - STRAY_LINES]


def _of_kind(events: list[LogEvent], *kinds: Kind) -> list[LogEvent]:
    return [event for event in events if event.kind in kinds]
