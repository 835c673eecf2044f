"""Progress, as a terminal and a pipe get it from a real process."""

import os
import pty
import re
import subprocess
import sys
import textwrap
from contextlib import suppress

import pytest

START = """
import subprocess, sys, time
from tritoncheck.support import progress
from tritoncheck.support.waiting import poll
progress.SECONDS_BETWEEN_LINES = progress._SECONDS_BETWEEN_DRAWINGS = 0.01

def until_shown(seconds=20):
    before = progress._display.shown
    return poll(lambda: progress._display.shown != before, seconds)
"""
NESTED = """
with progress.step("candidate"), progress.step("a\\x1b[2Jb") as step:
    until_shown()
    step.text = "x" * 100 + " the end"
    until_shown()
"""


def command(program):
    return [sys.executable, "-c", START + textwrap.dedent(program)]


def through_a_pipe(program):
    return subprocess.run(command(program), capture_output=True, text=True, check=True).stderr


def at_a_terminal(program, **variables):
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "60"], stdin=theirs, check=True)
    env, shown = {**os.environ, "CI": "", "TERM": "xterm", **variables}, b""
    with subprocess.Popen(command(program), stderr=theirs, env=env), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return shown.decode()


def test_a_terminal_gets_one_line_that_fits_and_is_erased_at_the_end():
    shown = at_a_terminal(NESTED)
    drawings = [each for each in shown.replace("\r", "").split("\x1b[J") if each]
    assert "\n" not in shown and shown.endswith("\x1b[J") and max(map(len, drawings)) < 60
    assert any(re.fullmatch(r"\[0:\d\d\] candidate: a\[2Jb", each) for each in drawings)
    assert re.fullmatch(r"\[0:\d\d\] candidate: x+\.\.\.x+ the end", drawings[-1])


@pytest.mark.parametrize("run", [through_a_pipe, lambda program: at_a_terminal(program, CI="true")], ids=["pipe", "CI"])
def test_a_log_gets_plain_lines(run):
    shown = run(NESTED)
    assert "\x1b" not in shown
    assert re.fullmatch(r"tritoncheck: \[0:\d\d\] candidate: x{100} the end", shown.splitlines()[-1])


def test_nothing_is_shown_during_a_turn_and_what_fell_due_comes_after_it():
    shown = through_a_pipe("""
        with progress.step("timing"), progress.holding_still():
            print("begins", file=sys.stderr)
            until_shown(0.1)
            print("ends", file=sys.stderr)
    """)
    assert re.search(r"begins\nends\ntritoncheck: \[.*\] timing\n", shown)


def test_an_inner_run_shows_its_steps_unless_the_command_shows_one():
    inner = "progress.borrow()\nwith progress.working(sys.argv[1]), progress.holding_still(): until_shown(0.02)"
    shown = through_a_pipe(f"""
        def run(name):
            with progress.lent() as (descriptor, variables):
                options = dict(env=variables, pass_fds=[descriptor], stderr=subprocess.DEVNULL)
                subprocess.run([*{command(inner)!r}, name], **options)
        progress._display.started -= 600
        run("alone")
        with progress.step("proving"):
            run("one of many")
    """)
    assert re.search(r"\[10:\d\d\] alone", shown) and "] one of many" not in shown and "one of many (once)" in shown
