"""An answer offers one line under `[tolerances]` for each model."""

from tritoncheck.judges.line_to_paste import BEFORE_THE_LINE
from tritoncheck.signoff.answer import Failure, Gap, SignOff
from tritoncheck.signoff.offered_lines import keep_one_line_for_each_model


def offering(model, share):
    return f"It differs. If the output y varies, {BEFORE_THE_LINE} {model} = {{ y = {share} }}"


def test_the_line_of_the_load_is_the_one_that_stays():
    batches = [Failure.model_construct(check="model_batches.x", message=offering(name, 0.2)) for name in "mn"]
    gaps = [Gap(why="Nothing ran."), Gap(why=offering("m", 0.4), checks=["model_under_load.x[m:1]"])]
    answer = SignOff.model_construct(failures=batches, gaps=gaps, notes=[offering("m", 0.1), "A note."])
    keep_one_line_for_each_model(answer)
    assert [each.why for each in answer.gaps] == ["Nothing ran.", offering("m", 0.4)]
    assert [each.message for each in answer.failures] == ["It differs.", offering("n", 0.2)]
    assert answer.notes == ["It differs.", "A note."]
