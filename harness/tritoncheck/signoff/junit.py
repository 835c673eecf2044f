"""Writes a sign-off as JUnit XML, which is green exactly when the answer is GO."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from tritoncheck.record.labels import case_in
from tritoncheck.reporting.junit import as_document, element, untimed_test
from tritoncheck.signoff import render
from tritoncheck.signoff.answer import SignOff
from tritoncheck.signoff.summary import headline

_TAGS = {"worse": "failure", "unknown": "error"}


def signoff_junit(answer: SignOff) -> str:
    suite = element("testsuite", name="tritoncheck", timestamp=f"{answer.decided:%Y-%m-%dT%H:%M:%S}")
    suite.extend(_tests(answer))
    return as_document(suite, seconds=0)


def _tests(answer: SignOff) -> Iterator[Element]:
    tag = {"GO": None, "NO-GO": "failure", "INCOMPLETE": "error"}[answer.answer]
    yield untimed_test("tritoncheck.signoff", "answer", tag, headline(answer), render.as_text(answer))
    repositories = {each.of.repository for each in answer.differences} - {None}
    for each in answer.differences:
        name = f"{each.name} on {each.of.repository}" if len(repositories) > 1 and each.of.repository else each.name
        tag, said = ("skipped", f"waived: {each.waived}") if each.waived else (_TAGS.get(each.state), each.state)
        yield untimed_test(
            "tritoncheck.comparison", name, tag, f"{said}: {each.text}", "\n".join([*each.evidence, each.remedy or ""])
        )
    for check in answer.passed:
        yield _of_check(check)
    for failure in {failure.check: failure for failure in answer.failures}.values():
        yield _of_check(failure.check, "failure", failure.message, failure.rerun)
    for entry in answer.waived:
        yield _of_check(entry.check, "skipped", f"waived: {entry.waiver.reason}")
    for failure in answer.inherited:
        yield _of_check(failure.check, "skipped", f"also in production: {failure.message}")
    for number, gap in enumerate(answer.gaps, start=1):
        yield untimed_test(
            "tritoncheck.signoff", f"gap {number}", "error", gap.why, "\n".join([*gap.checks, gap.remedy or ""])
        )


def _of_check(check: str, tag: str | None = None, message: str = "", body: str = "") -> Element:
    return untimed_test(f"tritoncheck.{case_in(check)}", check, tag, message, body)
