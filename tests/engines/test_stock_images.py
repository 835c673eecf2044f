"""Each stock image can reach GO on enough GPUs, with nothing waived but its known bugs."""

import json

import pytest
from engines.images import image

from tritoncheck.authoring import catalog
from tritoncheck.settings.file import Settings

ENSEMBLE_BUGS = {
    "cancel_frees_slots.waiting_request_starts_early with trtllm",
    "streamed_text_damaged.chunks_add_up with trtllm",
}
KNOWN_BUGS = {
    "24.10-vllm": {
        "gpu_selection.one_model_lands_on_gpu_1 with vllm",
        "gpu_selection.two_models_land_on_their_own_gpus with vllm",
    },
    "26.07-vllm": {
        "dead_engine_ready.without_the_health_check with vllm",
        "refusal_hides_its_cause.error_names_the_temperature with vllm",
    },
    "24.10-trtllm": ENSEMBLE_BUGS,
    "25.10-trtllm": {"streamed_in_one_piece.reply_comes_in_pieces with trtllm-llmapi"},
    "26.07-trtllm": {*ENSEMBLE_BUGS, "engine_cannot_load.model_loads_and_answers with trtllm-llmapi"},
}
# GO would not tell these from checks that do not apply.
PASSES = {
    "26.07-vllm": {"only_the_adapters_reply_changes", "a_batch_keeps_them_apart"},
    "26.07-trtllm": {"slot_is_freed_without_the_ensemble", "accumulated_tokens_add_up"},
}
ONLY_ENGINE = {"25.10-trtllm": "trtllm-llmapi"}  # the images on either side of it test its other one


def needs_an_engine(needs):
    return needs.engine and needs.repository != "only"


def as_if_on_real_gpus(run):
    """Edits a run's record, since nothing that a user can set makes a stand-in count."""
    results = [result | {"simulated": False, "stand_ins": []} for result in run.results]
    (run.folder / "results.jsonl").write_text("".join(f"{json.dumps(result)}\n" for result in results))


@pytest.mark.parametrize("name", KNOWN_BUGS)
def test_a_stock_image_reaches_go(name, project, stocked_cache, signoff):
    corpus = catalog.load(catalog.case_files(Settings()))
    engine_cases = [case.name for case in corpus if any(needs_an_engine(check.needs) for check in case.checks)]
    on_whole_gpus = " or ".join(case for case in engine_cases if case != "mig_load")
    target, policy = ["--triton", image(name)], f"[signoff]\nrequire = {json.dumps(engine_cases)}\n"
    if engine := ONLY_ENGINE.get(name):
        target, policy = [*target, "--engine", engine], f'{policy}engines = ["{engine}"]\n'
    started = {
        gpus: project.start(*target, f"--gpus=sim:{gpus}", "-k", cases, report=gpus, env=stocked_cache)
        for gpus, cases in {"4": on_whole_gpus, "mig": "mig_load"}.items()
    }
    runs = [project.finish(process, report) for report, process in started.items()]
    assert PASSES.get(name, set()) <= {result["check"] for result in runs[0].results if result["verdict"] == "passed"}
    folders = [run.folder for run in runs]
    assert signoff(*folders, policy=policy).answer == "INCOMPLETE"

    for run in runs:
        as_if_on_real_gpus(run)
    unwaived = signoff(*folders, policy=policy)
    assert {(failure["check"], failure["known_upstream"]) for failure in unwaived.saved["failures"]} == {
        (check, True) for check in KNOWN_BUGS[name]
    }
    waived = signoff(*folders, policy=policy + unwaived.paste.replace("TODO", "ours"))
    assert waived.answer == "GO", waived.output
    assert waived.output.splitlines()[0].endswith("trtllm-llmapi was not tested") == (name == "26.07-trtllm")
