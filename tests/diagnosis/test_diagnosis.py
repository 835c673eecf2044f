import io
import json
import re
import tracemalloc

import pytest
from click.testing import CliRunner
from diagnosis.logs import BLAMES, LOGS, PASTES, STAGES, VERBOSE, WRITTEN, broken_at, diagnosed, each_line, log_of
from hypothesis import given, settings, strategies as st

from tritoncheck.cli import main
from tritoncheck.diagnosis import describe, diagnose, reading
from tritoncheck.diagnosis.knowledge import ADVICE
from tritoncheck.support.errors import BadInput

FAILED = "E0301 10:00:09.000001 7 model_lifecycle.cc:642] \"failed to load '{}' version 1: Internal: {}\""
MPOOL = "[1700000000.1] [node:7 :0] mpool.c:54 UCX WARN object 0x7f00aa01 was not returned to mpool ucp_requests"
EMPTY_TABLE = [
    "I0301 10:00:02.000001 7 server.cc:674] ",
    "| Model | Version | Status |",
    "CacheManager Init Failed. Error: -29",
    "I0301 10:00:03.000001 7 http_server.cc:4713] Started HTTPService at 0.0.0.0:8000",
]


VARIED = {name: log for name, log in LOGS.items() if name in WRITTEN or name == "chained_exception"}


def answer(diagnosis):
    return diagnosis.cause, diagnosis.line


@pytest.mark.parametrize("name", LOGS)
def test_blames_the_right_line(name):
    diagnosis = diagnosed(LOGS[name])
    if name.startswith("healthy"):
        assert answer(diagnosis) == (None, None)
        assert not diagnosis.fallout
        return
    assert BLAMES[name] in diagnosis.line
    assert diagnosis.line[:40] in LOGS[name].splitlines()[diagnosis.line_number - 1]
    assert diagnosis.line not in diagnosis.noise + diagnosis.fallout
    if name in WRITTEN:
        assert ADVICE[WRITTEN[name].get("advice", "unknown")].advice in diagnosis.advice


@pytest.mark.parametrize("paste", PASTES)
def test_a_pasted_log_reads_like_a_clean_one(paste):
    for name, log in VARIED.items():
        assert diagnosed(PASTES[paste](log)) == diagnosed(log), name


@pytest.mark.parametrize("width", [80, 150])
def test_lines_broken_by_a_terminal_are_mended(width):
    for name, log in LOGS.items():
        diagnosis = diagnosed(broken_at(width)(log))
        assert BLAMES[name] in diagnosis.line if name in BLAMES else diagnosis.cause is None, name


@pytest.mark.parametrize("prefix", ["    ", "llm-5f7 triton ", "3: ", "Fri, Mar 1 2025 10:00:00 am\t"])
def test_an_unknown_prefix_is_learned(prefix):
    log = LOGS["chained_exception"]
    assert diagnosed(each_line(lambda line: prefix + line)(log)) == diagnosed(log)


@pytest.mark.parametrize("header", [r"\1\2 \3 ", r"\1\2 ", r"2025-03-01T\3Z \1 ", r"2025-03-01T\3.123Z \1 7 "])
def test_a_header_may_lack_its_fraction_time_or_thread(header):
    for name in ("healthy_plain", "healthy_explicit_reload", "chained_exception", "stub_dies_serving"):
        whole = diagnosed(LOGS[name])
        tidied = diagnosed(re.sub(r"\b([IWEF])(\d{4}) (\d\d:\d\d:\d\d)\.\d+ \d+ ", header, LOGS[name]))
        assert (tidied.kind, tidied.line_number) == (whole.kind, whole.line_number), name


@pytest.mark.parametrize(
    ("device", "reason", "kind"),
    [("cuda:0", "", "torch_fixed_device"), ("cpu", "", "torch_error"), ("cuda:0", " CUDA out of memory", "gpu_memory")],
)
def test_a_clue_refines_a_vague_error_and_the_cause_is_never_noise(device, reason, kind):
    error = f"PyTorch execute failure: The following operation failed in the TorchScript interpreter.{reason}"
    diagnosis = diagnosed(
        log_of(
            f"tritonclient.utils.InferenceServerException: {error}",
            "Traceback of TorchScript, serialized code (most recent call last):",
            '  File "code/__torch__/net.py", line 9, in forward',
            f'    mask = torch.ones([1, 8], device=torch.device("{device}"))',
        )
    )
    assert (diagnosis.kind, diagnosis.line_number, diagnosis.noise) == (kind, 1, [])


def test_a_stop_that_an_open_connection_held_up_is_not_blamed_on_a_model():
    waiting = 'I0301 10:01:00.000001 7 http_server.cc:273] "Timeout 1: Found 1 HTTP service connections"'
    expired = "E0301 10:01:01.000001 7 main.cc:517] failed to stop server: Internal - Exit timeout expired."
    assert diagnosed(log_of("LOADING", "READY", waiting, expired)).kind == "open_connection_at_stop"
    assert diagnosed(log_of("LOADING", "READY", expired)).kind == "exit_timeout"


def test_prose_around_a_log_is_ignored():
    before = "Error: it will not start\nI saw this yesterday, out of memory perhaps?\n\n```text\n"
    after = "```\n\nThe client says\nConnectionError: refused\nWhy did it fail?\n"
    for name, log in LOGS.items():
        assert answer(diagnosed(before + log + after)) == answer(diagnosed(log)), name


def test_a_line_written_over_a_progress_bar_is_found():
    log = log_of("LOADING", "shards 10%\rshards 20%" + FAILED.format("llm", "bad weights"))
    assert answer(diagnosed(log)) == ("bad weights", FAILED.format("llm", "bad weights"))


def test_a_ready_server_with_no_model_is_a_finding_and_dcgm_is_noise():
    diagnosis = diagnosed(log_of(*EMPTY_TABLE))
    assert (diagnosis.cause, diagnosis.line_number) == (ADVICE["no_models"].cause, 2)
    assert diagnosis.noise == ["CacheManager Init Failed. Error: -29"]


def test_explicit_mode_starts_empty_by_design():
    assert diagnosed(log_of("| model_control_mode | MODE_EXPLICIT |", *EMPTY_TABLE)).cause is None


def test_a_cause_that_was_cut_is_said_to_be_and_ucx_is_fallout():
    diagnosis = diagnosed(log_of("EXIT", MPOOL))
    assert answer(diagnosis) == (ADVICE["cause_missing"].cause, None)
    assert diagnosis.fallout == [STAGES["EXIT"], MPOOL]


def test_a_log_that_stops_during_start_up_is_not_healthy():
    assert diagnosed(log_of("START")).cause == ADVICE["never_ready"].cause


def test_another_models_failure_is_not_called_fallout():
    diagnosis = diagnosed(log_of("LOADING", FAILED.format("llm", "bad weights"), FAILED.format("ranker", "bad labels")))
    assert diagnosis.cause == "bad weights"
    assert "'ranker' failed too, on line 3" in diagnosis.advice
    assert not diagnosis.fallout


def test_an_error_long_outlived_gives_way_to_a_crash_but_counts_without_one():
    log = log_of("LOADING", "READY", "[TensorRT-LLM][ERROR] a request went wrong") + VERBOSE * 1100
    assert diagnosed(log + "Signal (11) received.\n").line == "Signal (11) received."
    assert diagnosed(log + MPOOL).cause == "a request went wrong"


@pytest.mark.parametrize(
    ("log", "ending", "cause"),
    [
        ("", {"exit_code": 139}, "ended by SIGSEGV"),
        (log_of("LOADING"), {"exit_code": 137}, "ended by SIGKILL (exit code 137) while loading llm"),
        (log_of("LOADING", "READY"), {"exit_code": 0}, "exited with code 0"),
        (log_of("EXIT"), {"exit_code": 1}, "cut from this log"),
        (LOGS["syntax_error"], {"exit_code": 1}, "SyntaxError"),
        (LOGS["segfault_in_initialize"], {"exit_code": 1, "out_of_memory": True}, "out of host memory"),
    ],
    ids=["crash", "kill", "quiet", "cut", "stated", "oom"],
)
def test_how_the_server_ended_counts(log, ending, cause):
    assert cause in diagnosed(log, **ending).cause


def test_only_the_machines_faults_are_infrastructure():
    assert {name for name, log in LOGS.items() if diagnosed(log).infrastructure} == {
        "gated_model",
        "no_route_to_the_hub",
        "failed_load_on_a_server_that_stays_up",
        "driver_mismatch_hides_the_gpus",
        "banner_rejects_the_gpu",
        "mpi_under_srun",
    }
    port = "E0301 10:00:09.1 7 main.cc:245] failed to start HTTP service: Unavailable - Socket ':80' already in use"
    assert diagnosed(port).infrastructure
    shared_memory = FAILED.format("llm", "Unable to initialize shared memory key 'a'. Error: No space left on device")
    assert not diagnosed(shared_memory).infrastructure


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n\n",
        "Run tritonserver and see what happens.\n",
        "I0301 10:00:00.000001 1 main.go:12] started\nE0301 10:00:00.000002 1 main.go:13] lost the lease\n",
        'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: no\n',
        "INFO 03-01 10:00:05 [llm_engine.py:9] Initializing an LLM engine\n",
    ],
)
def test_what_is_no_triton_log_is_refused(text):
    with pytest.raises(BadInput):
        diagnosed(text)


def test_the_sieve_of_long_logs_loses_no_cause(monkeypatch):
    expected = {name: diagnosed(log_of("START") + VERBOSE * 3 + log) for name, log in LOGS.items()}
    monkeypatch.setattr(reading, "BLOCK_BYTES", 2 * len(VERBOSE))
    monkeypatch.setattr(reading, "HEAD_LINES", 0)
    for name, log in LOGS.items():
        diagnosis = diagnosed(log_of("START") + VERBOSE * 3 + log)
        assert (*answer(diagnosis), diagnosis.line_number) == (*answer(expected[name]), expected[name].line_number), (
            name
        )


@pytest.mark.parametrize("filler", [VERBOSE, MPOOL + "\n", "error "], ids=["verbose", "warnings", "one_line"])
def test_memory_stays_below_the_size_of_the_log(filler, monkeypatch):
    monkeypatch.setattr(reading, "HEAD_LINES", 10)
    body = log_of("LOADING", "READY") + filler * (16_000_000 // len(filler)) + "\nSignal (11) received.\n"
    log = io.BytesIO(body.encode())
    tracemalloc.start()
    diagnosis = diagnose(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (diagnosis.line, diagnosis.line_number) == ("Signal (11) received.", body.count("\n"))
    assert peak < 8_000_000


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.lists(
        st.sampled_from(sorted({line.encode() for log in LOGS.values() for line in log.splitlines()}))
        | st.binary(max_size=30)
        | st.text(max_size=10).map(lambda text: json.dumps({"log": "ValueError: \ud800" + text}).encode()),
        max_size=25,
    )
)
def test_any_jumble_gets_a_printable_answer(lines):
    diagnosis = diagnosed(b"\n".join([STAGES["START"].encode(), *lines]))
    assert (diagnosis.line is None) == (diagnosis.line_number is None)
    assert (diagnosis.cause is None) == (diagnosis.advice is None)
    assert b"\x1b" not in describe(diagnosis).encode()
    assert diagnosis.model_dump_json()


def test_the_command_exits_by_what_it_found(tmp_path):
    def run(*arguments, log=""):
        return CliRunner().invoke(main, ["diagnose", *arguments], input=log)

    (tmp_path / "server.log").write_text(LOGS["missing_module"])
    finding = run(str(tmp_path / "server.log"))
    assert finding.exit_code == 1
    assert "Cause: A Python package is missing\n  line 4: " in finding.output

    healthy = run("-", "--json", log=LOGS["healthy_plain"])
    assert healthy.exit_code == 0
    assert json.loads(healthy.output).keys() >= {"line", "line_number", "cause", "advice", "noise", "fallout"}

    assert run("-", "--exit-code", "139", log=LOGS["healthy_plain"]).exit_code == 1
    assert [run(source).exit_code for source in ("-", str(tmp_path), str(tmp_path / "absent"))] == [2, 2, 2]


def test_a_kill_that_is_reported_after_a_crash_is_still_the_cause():
    log = "Signal (6) received.\n/start.sh: line 3:    12 Killed                  tritonserver --model-repository=/m\n"
    assert diagnosed(log).kind == "killed"
