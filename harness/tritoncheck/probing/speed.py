"""Times one model on two servers in short turns, so that whatever else the machine does slows both alike."""

import random
import time

from tritoncheck.judges.findings import Findings
from tritoncheck.judges.paired import describe_pairing, pairing_of, side_of
from tritoncheck.probing.alone import Alone
from tritoncheck.probing.probe import Probe
from tritoncheck.record.model_facts import ModelFacts
from tritoncheck.support.errors import CouldNotAsk, NotRun
from tritoncheck.support.failures import TooSlow

PAIRS_A_LOOK = 10
MOST_SECONDS, FEWEST_PAIRS = 20, 30  # it is undecided only after both
_MOST_IN_A_TURN, _SECONDS_A_TURN = 4, 0.02


def judge_speed(candidate: Probe, production: Probe, beside: str | None, facts: ModelFacts) -> Findings:
    alone, limit = Alone(candidate), candidate.settings.signoff.limits.latency_percent
    turn = max(1, min(_MOST_IN_A_TURN, round(_SECONDS_A_TURN / alone.seconds)))

    def seconds_on(probe: Probe, numbers: range) -> float:
        places = [number % len(alone.requests) for number in numbers]
        try:
            return sum(probe.ask(alone.requests[at], alone.samples[at].origin).seconds for at in places) / len(places)
        except (AssertionError, CouldNotAsk) as failure:
            if probe is production:
                raise NotRun(f"the server that it was to be timed beside failed: {failure}") from None
            raise

    seconds_on(production, range(2 * len(alone.requests)))  # as much warming up as the candidate has had
    pairs: list[tuple[float, float]] = []
    order, started = random.Random(0), time.monotonic()
    while True:
        for _ in range(PAIRS_A_LOOK):
            numbers = range(len(pairs) * turn, (len(pairs) + 1) * turn)
            seconds = {probe: seconds_on(probe, numbers) for probe in order.sample([production, candidate], 2)}
            pairs.append((seconds[production], seconds[candidate]))
        facts.pairing = pairing_of(pairs, beside)
        side = side_of(facts.pairing, limit)
        if side != "undecided" or (len(pairs) >= FEWEST_PAIRS and time.monotonic() - started > MOST_SECONDS):
            break
    measured = f"a request went from {describe_pairing(facts.pairing, limit)}"
    if side == "past":
        return Findings([TooSlow(f"{candidate}: it is slower: {measured}.")])
    if side == "undecided":
        return Findings(unknowns=[f"{candidate}: its speed is too near the limit to tell: {measured}."])
    return Findings(notes=[f"{candidate}: {measured}."])
