"""Sends a model all that its config allows: full batches, long shapes and optional inputs."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

from tritoncheck.own_models.asking import Asking, varied_samples
from tritoncheck.own_models.load import MOST_AT_ONCE, SHED
from tritoncheck.own_models.probe import Probe
from tritoncheck.record.client_view import Attempt
from tritoncheck.samples import variants
from tritoncheck.samples.batching import alike_samples, batch_of, first_row, takes_batches
from tritoncheck.samples.sample import Sample
from tritoncheck.traffic.tensor_caller import TensorExchange

_MOST_SAMPLES = 8
_SMALLER_BATCHES = (2, 8, 32, 128)  # which both sides get, even if their configs allow different sizes
_BATCHES_IN_A_BURST, _MOST_BURSTS = 4, 3
_MOST_KEPT_FOR_A_SAMPLE = 32  # of its different replies in bursts


def ask_for_batches(asking: Asking) -> None:
    config = asking.probe.config
    asking.begin_with(_rows(asking.probe))
    numbers, samples = list(asking.plain), list(asking.plain.values())
    if takes_batches(config):
        sizes = {f"a batch of {rows} rows": rows for rows in _SMALLER_BATCHES if rows <= config.max_batch_size}
        for name, rows in {**sizes, "the largest batch": config.max_batch_size}.items():
            batch = batch_of(samples, config, rows)
            assert batch
            if not asking.ask("request", name, batch.sample, rows=[numbers[each] for each in batch.sources]):
                asking.require_health()
        _fill_the_batcher(asking, [numbers[each] for each in alike_samples(samples, config)])
    _ask_for_variants(asking, samples)


def _rows(probe: Probe) -> list[Sample]:
    """Rows of one sample alone could be mixed up unseen, so samples that differ in length are cut to share a batch."""
    config = probe.config
    rows = [first_row(sample, config) for sample in varied_samples(probe, _MOST_SAMPLES)]
    if not takes_batches(config):
        return rows[:2]
    if rows[1:] and len(alike_samples(rows, config)) < 2:
        return [rows[0], *variants.cut_to_one_shape(rows)]
    return rows


def _ask_for_variants(asking: Asking, samples: Sequence[Sample]) -> None:
    config = asking.probe.config
    for name, variant in variants.with_other_optional_inputs(samples[0], config):
        asking.ask("made_up", name, variant)
    for ever_larger in (variants.with_more_rows(samples, config), variants.longer(samples[0], config)):
        for name, variant in ever_larger:
            if not asking.ask("made_up", name, variant):
                break


def _fill_the_batcher(asking: Asking, numbers: Sequence[int]) -> None:
    """Sends bursts of single rows, until the batcher has formed its largest batch and has served it."""
    probe = asking.probe
    batchers = [each.name for each in (probe.config, *probe.steps.values()) if each.HasField("dynamic_batching")]
    if not batchers:
        return
    order = list(islice(cycle(numbers), min(_BATCHES_IN_A_BURST * probe.config.max_batch_size, MOST_AT_ONCE)))
    requests = {number: probe.caller.prepare(asking.plain[number]) for number in numbers}
    kept: dict[int, list[TensorExchange]] = {number: [] for number in numbers}
    formed_before = _batches_formed(probe, batchers)
    for _ in range(_MOST_BURSTS):
        burst = Attempt(kind="request", name="a burst that fills the batcher", outcome="served")
        with asking.watching(burst):
            exchanges = probe.send([requests[number] for number in order], len(order))
        errors = [each.error for each in exchanges if each.error and not SHED.search(each.error)]
        asking.add(burst, "refused" if errors else "served", error=errors[0] if errors else "")
        asking.require_its_processes(burst)
        for number, exchange in zip(order, exchanges, strict=True):
            _keep_if_new(asking, number, exchange, kept[number])
        asking.record.largest_formed = max(_batches_formed(probe, batchers) - formed_before, default=0)
        if not errors and asking.record.largest_formed >= probe.config.max_batch_size:
            return


def _keep_if_new(asking: Asking, number: int, exchange: TensorExchange, kept: list[TensorExchange]) -> None:
    if not (exchange.error or kept[_MOST_KEPT_FOR_A_SAMPLE:] or any(map(exchange.is_identical_to, kept))):
        kept.append(exchange)
        name, origin = "a request in a batch that the batcher forms", asking.plain[number].origin
        attempt = Attempt(kind="request", name=name, number=number, origin=origin, rows=[number], outcome="served")
        asking.add_exchange(attempt, exchange)


def _batches_formed(probe: Probe, models: Sequence[str]) -> Counter[int]:
    """Returns how many batches of each size these models have run."""
    formed = Counter[int]()
    for version in (version for model in models for version in probe.statistics(model)):
        formed.update({int(each["batch_size"]): int(each["compute_infer"]["count"]) for each in version["batch_stats"]})
    return formed
