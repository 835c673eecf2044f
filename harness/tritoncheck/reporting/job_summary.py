"""Builds the Markdown summary for a CI job's page."""

from collections.abc import Iterator

from tritoncheck.record.labels import describe_gpus, describe_target
from tritoncheck.record.outcome import caveats, outcome, triage
from tritoncheck.record.reading import RecordedRun
from tritoncheck.reporting.comparison_history import MeasureTrend
from tritoncheck.reporting.failure_lines import MOST_LISTED, known_sections, one_line
from tritoncheck.reporting.history import History, Trend
from tritoncheck.reporting.matrix import cases_by_target, failure_rates
from tritoncheck.reporting.text import code_block, markdown, table
from tritoncheck.support.wording import counted, first_line, some_of

_MOST_TRENDS = 200  # GitHub drops a job summary over 1 MiB
_NIGHTS_OF_ANSWERS = 7


def summary_markdown(recorded: RecordedRun, history: History | None = None) -> str:
    return "\n\n".join(_blocks(recorded, history)) + "\n"


def trends_table(history: History) -> str:
    """Returns a Markdown table of the checks that have ever failed, or nothing if there are none."""
    rows = [
        [
            _trend_name(trend),
            markdown(trend.status),
            f"{trend.failures} of {len(trend.judged)}",
            markdown(str(trend.first_failure)),
        ]
        for trend in history.unfolded
        if trend.failures
    ]
    header = ["check", "status", "nights failed", "first failing night"]
    more = f"\n\nindex.html has {len(rows) - _MOST_TRENDS:,} more." if len(rows) > _MOST_TRENDS else ""
    blocks = [table(header, rows[:_MOST_TRENDS]) + more] if rows else []
    if folded := history.folded:
        names = ", ".join(map(_trend_name, folded[:_MOST_TRENDS])) + (", and more" if folded[_MOST_TRENDS:] else "")
        blocks.append(f"{counted(len(folded), 'check')} failing on known bugs: {names}.")
    return "\n\n".join(blocks)


def _trend_name(trend: Trend) -> str:
    return markdown(trend.name) + (" (simulated)" if trend.simulated else "")


def _blocks(recorded: RecordedRun, history: History | None) -> Iterator[str]:
    run, total = recorded.run, outcome(recorded)
    yield f"## tritoncheck: {total.headline}"
    yield f"**{total.tally}**"
    targets = "; ".join(map(describe_target, run.targets))
    yield markdown(f"Tested {targets} on {run.host} with {describe_gpus(run.gpus)}.")
    yield from (f"> {markdown(text)}" for text in recorded.problems + caveats(recorded))
    if recorded.compared and (reasons := recorded.compared.reasons):
        yield "\n".join(f"- {markdown(reason)}" for reason in some_of(reasons))
    if history and (new := history.newly_failing):
        yield f"### Newly failing: {counted(len(new), 'check')}"
        more = [f"- and {len(new) - MOST_LISTED:,} more"] if len(new) > MOST_LISTED else []
        yield "\n".join([f"- {_trend_name(trend)}" for trend in new[:MOST_LISTED]] + more)

    yield from _failures(recorded)
    yield f"### Cases\n\n{cases_by_target(recorded)}"
    if rates := failure_rates(recorded):
        yield f"### Repeated checks\n\n{rates}"
    if history:
        yield f"### History of {len(history.nights):,} nights\n\n{trends_table(history) or 'No check has failed.'}"
        yield from _comparisons(history)


def _comparisons(history: History) -> Iterator[str]:
    if latest := history.compared[-_NIGHTS_OF_ANSWERS:]:
        rows = [[f"{night.started:%Y-%m-%d}", night.answer.answer, markdown(night.why)] for night in reversed(latest)]
        yield f"#### The latest answers\n\n{table(['night', 'answer', 'why'], rows)}"
    if rows := [_measure_row(trend, history) for trend in history.measures[:_MOST_TRENDS]]:
        header = ["measure", "unit", "first", "previous", "latest", "production's latest", "measured on"]
        yield f"#### The candidate's speed and memory\n\n{table(header, rows)}"


def _measure_row(trend: MeasureTrend, history: History) -> list[str]:
    *earlier, (place, production, latest) = trend.values
    first, previous = (f"{earlier[end][2]:,.2f}" if earlier else "" for end in (0, -1))
    night = f"{history.nights[place].started:%Y-%m-%d}"
    return [markdown(trend.name), trend.unit, first, previous, f"{latest:,.2f}", f"{production:,.2f}", night]


def _failures(recorded: RecordedRun) -> Iterator[str]:
    found = triage(recorded)
    if red := found.new:
        yield "### Needs attention"
    for group in red[:MOST_LISTED]:
        result = group.worst
        yield markdown(one_line(recorded, group))
        if result.diagnosis and result.diagnosis.cause:
            yield f"Root cause: {markdown(first_line(result.diagnosis.cause))}"
        if rerun := result.rerun_command(recorded.checks[result.id]):
            yield code_block(rerun, "sh")
    if len(red) > MOST_LISTED:
        yield f"junit.xml has {len(red) - MOST_LISTED:,} more."
    for title, lines in known_sections(recorded, found):
        yield f"### {title}\n\n" + "\n".join(f"- {markdown(line)}" for line in lines)
