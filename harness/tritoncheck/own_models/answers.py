"""Sends every sample once, judges the outputs against the config and the expected values, and stores them."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tritoncheck.client.tensors import Tensor, plain, raw_bytes
from tritoncheck.judges import questions
from tritoncheck.judges.completion import Completion
from tritoncheck.judges.findings import Findings
from tritoncheck.judges.outputs import ReferenceOutputs
from tritoncheck.judges.questions import Answer
from tritoncheck.judges.texts import continues_counts, judge_variety, to_keep
from tritoncheck.models.declared_tensors import inputs_of
from tritoncheck.own_models.class_labels import labels_of
from tritoncheck.own_models.holdings import memory_of
from tritoncheck.own_models.probe import Probe
from tritoncheck.own_models.replay import Replay
from tritoncheck.own_models.replay_senders import TensorSender
from tritoncheck.own_models.solo_replies import SoloReplies
from tritoncheck.record.model_facts import Answers, ModelFacts
from tritoncheck.record.stored_replies import Replies, RepliesFile
from tritoncheck.samples.excerpts import excerpt_of
from tritoncheck.samples.recorded import versions_named_in
from tritoncheck.samples.sample import Sample, Samples
from tritoncheck.settings.recorded import digest_of_samples
from tritoncheck.support import redaction
from tritoncheck.support.errors import CouldNotAsk
from tritoncheck.support.failures import WrongAnswer
from tritoncheck.support.wording import counted, first_line
from tritoncheck.traffic.tensor_caller import arrays_of

_MOST_PROBLEMS = 3
_MOST_EXPECTED_BYTES = 64 << 20  # expected values are judged together until they reach this size


def judge_answers_of(probe: Probe, facts: ModelFacts, run_folder: Path) -> Findings:
    """Stores the replies even if they are wrong, since a waiver for that must not keep them from being compared."""
    facts.answers = record = Answers(tolerances=probe.tolerances, is_text=bool(probe.served.text))
    file = RepliesFile(probe.deployment.evidence.log.private_folder())
    try:
        replies, findings = _ask_each_sample(probe, file, record)
    except CouldNotAsk as refusal:
        advice = f". {questions.request_advice(probe.name)}"
        record.refusal = redaction.clear(first_line(str(refusal))).removesuffix(advice)
        raise
    if probe.served.text and not replies.index.errors:
        findings.add(_judge_texts(probe, replies, record))
        replay = Replay(TensorSender(probe, probe.served.text), probe.served, probe.settings, probe.permissions)
        findings.add(replay.into(replies.index, facts))
    if not probe.served.text:
        replies.index.labels = labels_of(probe, _all_samples(probe), replies.outputs)
    record.versions_named = versions_named_in(probe.settings.requests.get(probe.name))
    record.samples, record.samples_left_out = len(_all_samples(probe)), probe.samples_left_out
    record.were_resized = probe.is_made_up and probe.made_up.were_resized
    facts.caveats += _caveats(probe, record)
    record.outputs = file.finish(replies.index, run_folder)
    facts.answers = record = record.model_copy(update=dict(memory_of(probe.deployment, probe.name)))
    if not findings.problems:
        solo = SoloReplies(probe)
        record.varying, record.seconds = list(solo.varying), solo.seconds
        solo.require_steady()
    return _with_advice(probe, findings)


def _all_samples(probe: Probe) -> Samples:
    """A made-up sample that this model refuses is stored too, since the other side's may serve it."""
    return probe.made_up.all if probe.samples and probe.is_made_up else probe.samples


def _caveats(probe: Probe, record: Answers) -> Iterator[str]:
    for name, count in record.left_out.items():
        yield f"{probe}: it does not give {name} for {count:,} of {counted(record.samples, 'sample')}."
    if refused := len(_all_samples(probe)) - len(probe.samples):
        yield f"{probe}: it refuses {refused} of its made-up samples, so it was tested with the others."
    if left_out := probe.samples_left_out:
        sent = f"a running server gets only the first {len(probe.samples)} samples"
        yield f"{probe}: {sent}, so {left_out:,} were left out."


def _ask_each_sample(probe: Probe, file: RepliesFile, record: Answers) -> tuple[Replies, Findings]:
    texts: list[dict[str, list[Any]]] = []
    replies, findings = Replies(outputs=texts if probe.served.text else file.outputs), Findings()
    digest, expectations = hashlib.sha256(), _Expectations(probe)
    has_values = False
    left_out: dict[str, list[str]] = defaultdict(list)  # by output, the samples that did not get it
    for number, read in enumerate(_all_samples(probe)):
        sample = read()
        for tensor in (tensor for step in sample.steps for tensor in step):
            digest.update(f"{tensor.name} {tensor.datatype} {tensor.array.shape}".encode())
            digest.update(raw_bytes(tensor))
        if any(sample.parameters) or sample.outputs:
            digest.update(repr((sample.parameters, sample.outputs)).encode())
        request, may_be_refused = probe.caller.prepare(sample), probe.is_made_up and read not in probe.samples
        exchange = probe.send([request])[0] if may_be_refused else probe.ask_once(request)
        arrays = {} if exchange.error else arrays_of(exchange)
        replies.index.origins.append(sample.origin)
        replies.index.inputs.append(excerpt_of(sample))
        replies.index.seconds.append(0 if exchange.error else round(exchange.seconds, 6))
        if probe.served.text:  # its texts are stored instead, once they have been put together
            texts.append(arrays)
        else:
            file.add(without_secrets(arrays) if probe.deployment.endpoint.gateway_headers else arrays)
        has_values |= any(array.size for each in arrays.values() for array in each)
        if exchange.error:
            replies.index.errors[number] = redaction.clear(first_line(exchange.error))
            findings.problems += [] if may_be_refused else [probe.refusal(sample.origin, exchange.error)]
        else:
            problems = [*_undeclared(probe, sample, exchange.responses()), *expectations.add(sample, arrays)]
            findings.problems += [WrongAnswer(f"{probe}: {problem}") for problem in problems]
            for name in _left_out(probe, sample, exchange.responses()):
                left_out[name].append(sample.origin)
        if exchange.error and not probe.permissions.may_refuse:  # it gets no more requests that it must refuse
            break
    findings.problems += [WrongAnswer(f"{probe}: {problem}") for problem in expectations.judge()]
    # In a comparison, production shows which outputs a sample has to get.
    if probe.settings.side and has_values and not probe.served.text:
        record.left_out = {name: len(origins) for name, origins in left_out.items()}
    else:
        findings.problems += [_lacking(probe, name, origins) for name, origins in left_out.items()]
    given = None if probe.served.text else probe.settings.requests.get(probe.name)
    # Two configs may turn the same file into tensors of another order or type.
    replies.index.digests = [digest.hexdigest(), *([digest_of_samples(given)] if given else [])]
    if not (has_values or findings.problems or probe.served.text):
        if any(replies.outputs):
            findings.unasked.append(f"{probe}: every output is empty. {questions.request_advice(probe.name)}")
        else:
            findings.notes.append(f"{probe}: it ended each request without a response.")
    return replies, findings


def without_secrets(arrays: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """A model may give back a header that was passed on to it."""
    clear = np.vectorize(lambda item: redaction.clear(item.decode("latin-1")).encode("latin-1"), otypes=[object])
    return {name: [clear(array) if array.dtype == object else array for array in each] for name, each in arrays.items()}


def _with_advice(probe: Probe, findings: Findings) -> Findings:
    del findings.problems[_MOST_PROBLEMS:]
    if probe.is_made_up and findings.problems:
        findings.notes.append(f"{probe}: its input was made up. {questions.request_advice(probe.name)}")
    return findings


def _undeclared(probe: Probe, sample: Sample, responses: Sequence[Sequence[Tensor]]) -> Iterator[str]:
    """Yields each way in which the outputs are not what the config declares, or are not numbers."""
    whole = not probe.config.model_transaction_policy.decoupled
    declared = inputs_of(probe.config)
    batched = [tensor for tensor in sample.steps[0] if tensor.name in declared and declared[tensor.name].batch_axis]
    rows = len(batched[0].array) if whole and batched else None
    for response in responses:
        for tensor in response:
            if problem := _problem_with(tensor, probe, sample, rows):
                yield f"for {sample.origin}, {tensor.name} {problem}."


def _left_out(probe: Probe, sample: Sample, responses: Sequence[Sequence[Tensor]]) -> list[str]:
    """A decoupled model may answer any number of times, with any of its outputs."""
    if probe.config.model_transaction_policy.decoupled:
        return []
    given = Counter(tensor.name for response in responses for tensor in response)
    return sorted(name for name in _required_outputs(probe, sample) if given[name] < len(sample.steps))


def _lacking(probe: Probe, output: str, origins: Sequence[str]) -> WrongAnswer:
    others = f" and {len(origins) - 1:,} more" if origins[1:] else ""
    key, name = (json.dumps(text, ensure_ascii=False) for text in (probe.name_in_the_settings, output))
    return WrongAnswer(
        f"{probe}: it did not give {output} for {origins[0]}{others}. If it is meant not to, "
        f'put {key} = {{ {name} = "ignore" }} under [tolerances] in tritoncheck.toml.'
    )


def _required_outputs(probe: Probe, sample: Sample) -> set[str]:
    """An engine for text gives its logits and statistics only on request."""
    asked_for = ["text_output"] if probe.served.text else sample.outputs or probe.outputs
    return {name for name in asked_for if probe.tolerances.get(name) != "ignore"}


def _problem_with(tensor: Tensor, probe: Probe, sample: Sample, rows: int | None) -> str | None:
    declared, array = probe.outputs.get(tensor.name), tensor.array
    if not declared:
        return None
    # Clients cope with a reply to one row that lacks the batch's axis, and Python models often give that.
    shapes = [array.shape, declared.batch_axis + array.shape] if rows in (1, None) else [array.shape]
    fits = any(declared.allows(shape) and (not declared.batch_axis or rows in (None, shape[0])) for shape in shapes)
    is_a_scalar = array.size == 1 and all(abs(size) == 1 for size in declared.dims) and rows in (1, None)
    if tensor.datatype != declared.datatype or not (fits or is_a_scalar):
        batch = f" for each of {rows} rows" if rows and rows > 1 else ""
        return f"is {tensor.datatype}{list(array.shape)}, but the config declares {declared}{batch}"
    is_exempt = probe.tolerances.get(tensor.name) == "ignore" or any(tensor.name in step for step in sample.expected)
    if array.dtype.kind == "f" and array.size and not is_exempt:
        if count := np.count_nonzero(np.isnan(array)):
            return f"has NaN in {count:,} of {array.size:,} values"
        if np.isinf(array).all():
            return "has only infinite values"
    return None


class _Expectations:
    """Gathers expected values with what came instead, since one output's samples are judged together."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._gathered: list[tuple[str, dict[str, list[Any]], dict[str, list[Any]]]] = []  # origin, expected, observed
        self._bytes = 0

    def add(self, sample: Sample, arrays: Mapping[str, Sequence[Any]]) -> Iterator[str]:
        for step, expected in enumerate(sample.expected):
            wanted, observed = {}, {}
            for name in (name for name in expected if self._probe.tolerances.get(name) != "ignore"):
                values, came = expected[name], arrays.get(name, [])
                if len(sample.steps) == 1 and len(came) > 1:
                    came = [np.concatenate([array.ravel() for array in came])]
                if step >= len(came):
                    yield f"it did not give {name} for {sample.origin}."
                    continue
                # The config has already held the output to its shape, and expected values often come flat.
                wanted[name] = [values.reshape(came[step].shape) if values.size == came[step].size else values]
                observed[name] = [came[step]]
                self._bytes += values.nbytes
            if wanted:
                self._gathered.append((sample.origin, wanted, observed))
        if self._bytes > _MOST_EXPECTED_BYTES:
            yield from self.judge()

    def judge(self) -> Iterator[str]:
        if not self._gathered:
            return
        origins, wanted, observed = zip(*self._gathered, strict=True)
        self._gathered, self._bytes = [], 0
        for name, agreement in ReferenceOutputs(wanted, self._probe.tolerances).compare(observed).items():
            self._probe.note_error(name, agreement)
            if agreement.problem:
                yield f"beside the values expected for {origins[agreement.sample]}, {name} {agreement.problem}."


def _judge_texts(probe: Probe, replies: Replies, record: Answers) -> Findings:
    assert probe.served.text
    asked = probe.questions[: len(replies.outputs)]
    completions = [Completion(question.prompt) for question in asked]
    for completion, reply in zip(completions, replies.outputs, strict=True):
        probe.served.text.read_into(completion, [{"text_output": plain(a)} for a in reply.get("text_output", [])])
    texts = [completion.text for completion in completions]
    record.counts_right, replies.index.texts = continues_counts(asked, texts), to_keep("", asked, texts)
    known = [Answer(str(probe), *pair) for pair in zip(asked, texts, strict=True) if pair[0].answer is not None]
    findings = questions.judge_answers(known)
    findings.add(judge_variety(str(probe), asked, texts))
    return findings
