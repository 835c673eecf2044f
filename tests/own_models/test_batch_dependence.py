"""Models whose output depends on their batch, on a real server."""

import re

from tensor_models import BATCHES, verdicts_by_model, write_model

CONFIG = 'input { name: "x" data_type: TYPE_FP32 dims: 4 } output { name: "y" data_type: TYPE_%s dims: -1 } ' + BATCHES
SEEDED = "time.sleep(0.002)\nrandom = np.random.default_rng(int(abs(x).sum() * 1e4))\n"
TOKENIZER = (
    SEEDED + "return random.integers(1, 999, (len(x), random.integers(3, 12)))",
    "INT64",
    "answers = [np.pad(y, [(0, 0), (0, max(z.shape[1] for z in answers) - y.shape[1])]) for y in answers]",
)
# As int8 does, it rounds in steps that follow the largest value of the batch.
QUANTIZED = (
    "time.sleep(0.002)\nreturn np.sin(x.sum(1, keepdims=True) * np.arange(50, 114, dtype='f4')) * (1 + x[:, :1] ** 2)",
    "FP32",
    "step = max(abs(y).max() for y in answers) / 12; answers = [(y / step).round() * step for y in answers]",
)


def test_the_line_that_a_failure_offers_gets_it_to_pass_and_mixed_rows_still_fail(project):
    for name, (body, datatype, after) in {"tokenizer": TOKENIZER, "quantized": QUANTIZED}.items():
        write_model(project, name, body, CONFIG % datatype, after=after)
        write_model(project, f"mixed_{name}", body, CONFIG % datatype, after=f"{after}; answers.reverse()")
    options = ("--model-repository", "models", "--gpus", "none", "-k", "model_under_load")
    offers = (re.search(r"tritoncheck\.toml: (.*)", each["message"]) for each in project.run(*options).results)
    lines = sorted(offer[1] for offer in offers if offer)
    assert [line.split()[0] for line in lines] == ["quantized", "tokenizer"]

    project.write("tritoncheck.toml", "\n".join(["[tolerances]", *lines, *(f"mixed_{line}" for line in lines)]))
    assert verdicts_by_model(project.run(*options), "model_under_load") == {
        "tokenizer": "passed",
        "quantized": "passed",
        "mixed_tokenizer": "failed",
        "mixed_quantized": "failed",
    }
