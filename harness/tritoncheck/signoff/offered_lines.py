"""Leaves one line under `[tolerances]` for each model in an answer, since TOML takes a key only once."""

from tritoncheck.judges.line_to_paste import line_offered_in, without_its_offer
from tritoncheck.signoff.answer import SignOff

_BEST_INFORMED = "model_under_load"  # its line rests on the most replies


def keep_one_line_for_each_model(answer: SignOff) -> None:
    failures = [*answer.failures, *answer.inherited]
    places: list[tuple[list[str], object, str]] = [
        *(([each.check], each, "message") for each in failures),
        *((each.checks, each, "why") for each in answer.gaps),
        *(([], each, "remedy") for each in (*answer.differences, *answer.gaps)),
    ]
    places.sort(key=lambda place: not any(check.startswith(_BEST_INFORMED) for check in place[0]))
    lines: dict[str, str] = {}

    def once(text: str) -> str:
        line = line_offered_in(text)
        return text if not line or lines.setdefault(line.key, line.table) == line.table else without_its_offer(text)

    for _, holder, field in places:
        if text := getattr(holder, field):
            setattr(holder, field, once(text))
    answer.notes = list(map(once, answer.notes))
