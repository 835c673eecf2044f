import ast

import pytest

from tritoncheck.authoring.cannot_fail import mistakes_in


@pytest.mark.parametrize(
    "code",
    [
        "assert (reply.ok for reply in replies)",
        "assert [reply.status == 200 for reply in replies]",
        "assert (reply.ok, 'why')",
        "assert lambda: False",
        "assert reply.status, 200",
        "assert reply['y'], [2]",
        "assert reply.status",
        "assert reply.status == 200 or 204",
        "reply['y'] == [2]",
        "try: expect('x', 1, 2)\nexcept Exception: pass",
        "try: assert x\nexcept (OSError, Exception) as error: print(error)",
        "try: helpers.assert_close(x)\nexcept: note('odd')",
        "with contextlib.suppress(Exception): assert x",
    ],
)
def test_a_statement_that_cannot_fail_is_found(code):
    assert [line for line, _ in mistakes_in(ast.parse(code).body)] == [1]


@pytest.mark.parametrize(
    "code",
    [
        "assert all(reply.ok for reply in replies), 'why'",
        "assert [line for line in log if 'ready' in line]",
        "try: server.infer('m', {})\nexcept Exception: pass",
        "try: assert x\nexcept AssertionError: retry()",
        "try: assert x\nexcept AssertionError: raise\nexcept Exception: pass",
        "try: assert x\nexcept Exception:\n clean_up()\n raise",
        "try: assert x\nexcept Exception as error: errors.append(error)",
        "try: assert x\nexcept Exception: pytest.fail('no')",
        "with suppress(OSError): assert x",
    ],
)
def test_a_statement_that_can_fail_is_left_alone(code):
    assert list(mistakes_in(ast.parse(code).body)) == []


def test_a_check_inside_a_check_is_found():
    code = "def test_a(triton):\n def test_b(triton): assert 0"
    assert [line for line, _ in mistakes_in(ast.parse(code).body)] == [2]


def test_such_a_case_is_refused_with_its_line(project):
    project.case("sloppy", "def test_it(triton):\n assert triton.serve().is_ready()\n assert (False for _ in 'a')")
    ran = project.run("-k", "test_sloppy")
    assert ran.code != 0 and "test_sloppy.py:7: this assert is always true" in ran.output and ran.junit_is_red
