"""Writes JUnit XML within the `junit-10` schema that strict readers enforce, so a test case has no properties."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tritoncheck.record.conditions import describe_setup
from tritoncheck.record.labels import describe_gpus, describe_target, upstream_status, verdict_label
from tritoncheck.record.outcome import MISBEHAVED, RED, outcome
from tritoncheck.record.reading import RecordedRun
from tritoncheck.record.run_search import MERGED_PROPERTY, has_record
from tritoncheck.record.schema import Result, Verdict
from tritoncheck.reporting.text import printable
from tritoncheck.support.wording import capped, first_line

# GitLab refuses a file over 30 MB, so the more results need explaining, the less each may quote.
_QUOTE_BUDGET = 4_000_000
_LONGEST_QUOTE, _SHORTEST_QUOTE = 4000, 200
_ELEMENTS = {
    Verdict.FAILED: "failure",
    Verdict.ERROR: "error",
    Verdict.KNOWN: "skipped",
    Verdict.NOT_APPLICABLE: "skipped",
    Verdict.NOT_RUN: "skipped",
}
_EXPLAINED = (*RED, Verdict.KNOWN)


def junit_xml(recorded: RecordedRun) -> str:
    run = recorded.run
    suite = element("testsuite", name="tritoncheck", timestamp=f"{run.started:%Y-%m-%dT%H:%M:%S}", hostname=run.host)
    SubElement(suite, "properties").extend(
        element("property", name=name, value=value) for name, value in _properties(recorded) if value
    )
    explained = sum(result.verdict in _EXPLAINED for result in recorded.results)
    limit = max(_SHORTEST_QUOTE, min(_LONGEST_QUOTE, _QUOTE_BUDGET // (explained or 1)))
    suite.extend(_test_case(recorded, result, limit) for result in recorded.results)
    suite.extend(_tests_of_the_whole(recorded))
    return as_document(suite, sum(result.seconds for result in recorded.results))


def _tests_of_the_whole(recorded: RecordedRun) -> Iterator[Element]:
    """Yields what is wrong outside the checks, since a CI server that reads only this file must not show green."""
    is_red = any(result.verdict in RED for result in recorded.results)
    if (compared := recorded.compared) and compared.answer != "GO":
        is_red, tag = True, "failure" if compared.answer == "NO-GO" else "error"
        reasons = capped("\n".join(compared.reasons), _LONGEST_QUOTE)
        yield untimed_test("tritoncheck", "comparison", tag, compared.answer, reasons)
    if recorded.run.problems or not (is_red or outcome(recorded).green):
        problems = recorded.problems or ["Nothing was tested: no check could judge the target."]
        name = "merge" if recorded.merge_problems else "run"
        yield untimed_test("tritoncheck", name, "error", f"error: {first_line(problems[0])}", "\n".join(problems))


def untimed_test(classname: str, name: str, tag: str | None = None, message: str = "", body: str = "") -> Element:
    test = element("testcase", classname=classname, name=name, time="0")
    if tag:
        test.append(element(tag, body, message=message))
    elif message:
        test.append(element("system-out", message))
    return test


def as_document(suite: Element, seconds: float) -> str:
    totals = {
        "tests": str(len(suite.findall("testcase"))),
        "failures": str(len(suite.findall("testcase/failure"))),
        "errors": str(len(suite.findall("testcase/error"))),
        "time": f"{seconds:.3f}",
    }
    suite.attrib |= {**totals, "skipped": str(len(suite.findall("testcase/skipped")))}
    root = Element("testsuites", totals, name="tritoncheck")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _properties(recorded: RecordedRun) -> Iterator[tuple[str, str | None]]:
    run = recorded.run
    yield "outcome", str(outcome(recorded))
    yield "run", run.id
    yield MERGED_PROPERTY, None if has_record(recorded.folder) else " ".join(source.run for source in recorded.sources)
    yield "harness_version", run.harness_version
    yield "gpus", describe_gpus(run.gpus)
    yield "driver", run.driver
    yield "fault", run.fault
    yield "backends_laid_over", ", ".join(run.backends)
    yield "model_repository", run.model_repository
    yield "repository_digest", run.repository_digest
    yield "settings", describe_setup(run)
    yield "record_problems", " ".join(recorded.problems)
    # Jenkins keeps one value for each name.
    for place, target in enumerate(run.targets, start=1):
        yield f"target.{place}", describe_target(target)
        yield f"target.{place}.digest", target.digest


def _test_case(recorded: RecordedRun, result: Result, limit: int) -> Element:
    # A list of passes shows nothing but class and name, so the class says when one is simulated.
    package = "simulated" if result.simulated else "tritoncheck"
    case = element("testcase", classname=f"{package}.{result.case}", name=result.id, time=f"{result.seconds:.3f}")
    headline = ": ".join(filter(None, [verdict_label(result), first_line(result.message)]))
    if tag := _ELEMENTS.get(result.verdict):
        body = "\n".join(_explanation(recorded, result, limit))
        case.append(element(tag, body, message=headline, type=str(result.verdict)))

    lines = [headline, f"target: {result.target}"]
    lines += [f"stand-ins: {', '.join(result.stand_ins)}"] if result.stand_ins else []
    lines += [f"attempts: {result.attempts}"] if result.attempts else []
    lines += [f"retried after: {first_line(error)}" for error in result.retries]
    lines += [f"note: {first_line(note)}" for note in result.notes]
    lines += [f"evidence: {folder}" for folder in result.evidence]
    output = element("system-out", capped("\n".join(lines), _LONGEST_QUOTE))
    if result.verdict in _EXPLAINED:
        logs = [(recorded.folder / folder / "server.log").resolve() for folder in result.evidence]
        attachments = "".join(f"\n[[ATTACHMENT|{log}]]" for log in logs if log.name == "server.log" and log.is_file())
        output.text = f"{output.text}{printable(attachments)}\n"
    case.append(output)
    return case


def _explanation(recorded: RecordedRun, result: Result, limit: int) -> Iterator[str]:
    check = recorded.checks[result.id]
    yield f"{verdict_label(result)}: {capped(result.message, limit)}"
    if result.verdict not in _EXPLAINED:
        return
    if diagnosis := result.diagnosis:
        parts = {"root cause": diagnosis.cause, "log line": diagnosis.line, "advice": diagnosis.advice}
        yield from (f"{label}: {capped(text, limit)}" for label, text in parts.items() if text)
    if result.verdict in MISBEHAVED:
        yield upstream_status(recorded.run, check, result)
    yield from (f"upstream: {link}" for link in check.reports)
    if check.rerun:
        yield f"rerun: {result.rerun_command(check)}"
    if result.log_excerpt:
        yield f"server log:\n{capped(result.log_excerpt, limit)}"


def element(tag: str, text: str = "", **attributes: str) -> Element:
    element = Element(tag, {name: printable(value) for name, value in attributes.items()})
    # Quoted text must not be able to make a CI server publish a file.
    element.text = printable(text).replace("[[ATTACHMENT|", "[[ATTACHMENT |")
    return element
