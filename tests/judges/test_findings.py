import pytest

from tritoncheck.judges.findings import Findings, SeveralFindings
from tritoncheck.support.errors import CouldNotAsk, NotRun
from tritoncheck.support.failures import Leak, Refused


def test_notes_alone_raise_nothing():
    assert Findings(notes=["it was slow"]).raise_unless_right() is None


@pytest.mark.parametrize(
    ("findings", "kind", "message"),
    [
        (Findings(problems=[Leak("it grows")]), Leak, "it grows"),
        (Findings(unknowns=["no GPU", "no NVML"]), NotRun, "no GPU\nno NVML"),
        (Findings(unasked=["no sample"], unknowns=["no GPU"]), CouldNotAsk, "no sample"),
    ],
)
def test_one_finding_is_raised_as_its_own_kind(findings, kind, message):
    with pytest.raises(kind) as raised:
        findings.raise_unless_right()
    assert str(raised.value) == message


def test_a_problem_hides_no_other_finding():
    findings = Findings(problems=[Leak("it grows")])
    findings.add(Findings([Refused("it refuses")], ["no sample"], ["no GPU"]))
    with pytest.raises(SeveralFindings, match=r"^it grows\nit refuses\nno sample\nno GPU$") as raised:
        findings.raise_unless_right()
    assert [type(each) for each in raised.value.exceptions] == [Leak, Refused, CouldNotAsk, NotRun]
