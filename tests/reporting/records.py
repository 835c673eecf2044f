"""Made-up records, for the situations that take hardware or months to come about."""

from datetime import datetime, timedelta, timezone

from tritoncheck.record.schema import RESULTS_FILE, Check, Gpu, Result, Run, TargetRecord
from tritoncheck.record.writing import write_run

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=timezone.utc)
H100 = Gpu(uuid="GPU-1", name="NVIDIA H100 80GB HBM3", memory_bytes=80 << 30)
IMAGE = TargetRecord(
    name="nvcr.io/nvidia/tritonserver:24.10-vllm-python-py3",
    kind="image",
    runtime="docker",
    digest="sha256:aaa",
    server_version="2.51.0",
    engines={"vllm": "0.5.5"},
)
NEXT_IMAGE = IMAGE.model_copy(update={"digest": "sha256:bbb"})


def entry(name, verdict="passed", *, engine=None, target=IMAGE.name, repetition=1, **fields):
    """A check and its result. The verdict `unplanned` or `lost` leaves it without one."""
    case, check = name.split(".")
    shared = {"case": case, "check": check, "target": target, "engine": engine, "repetition": repetition}
    subject = {key: value for key in ("model", "model_version", "frontend") if (value := fields.pop(key, None))}
    shared |= subject | {"id": f"{name}[{'-'.join(map(str, [target, engine, repetition, *subject.values()]))}]"}
    of_check = {key: fields.pop(key) for key in list(fields) if key in Check.model_fields}
    of_check = {"uses_engine": bool(engine), "rerun": f"tritoncheck run -k {case}", **of_check}
    planned = Check(**shared, **of_check, planned=verdict != "unplanned")
    if verdict in ("unplanned", "lost"):
        return planned, None
    defaults = {"simulated": False, "symptom": verdict in ("failed", "known"), "message": "", "seconds": 1.5}
    return planned, Result(**shared, verdict=verdict, **(defaults | fields))


def write(folder, *entries, night=0, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    started = FIRST_NIGHT + timedelta(days=night)
    defaults = {"id": folder.name, "harness_version": "1.0", "command": ["tritoncheck", "run"], "host": "node-1"}
    defaults |= {"started": started, "finished": started + timedelta(minutes=9), "targets": [IMAGE], "gpus": [H100]}
    write_run(folder, Run(checks=[check for check, _ in entries], **(defaults | fields)))
    lines = [result.model_dump_json() + "\n" for _, result in entries if result]
    (folder / RESULTS_FILE).write_text("".join(lines), encoding="utf-8")
    return folder


def stock_release(known="failed"):
    """Returns 100 checks: 40 known bugs, of which the first 8 concern ensembles, 2 new failures, and 58 passes."""
    impacts = ["wrong_status", "leak", "wrong_result", "hang", "crash"]
    bugs = [
        entry(
            f"known_bug_{n:02}.request_ends",
            known,
            affected=True,
            impact=impacts[n % 5],
            concerns=["ensembles" if n < 8 else "sequences"],
            message=f"symptom {n:02}: wanted an answer, but got none in 5 s.",
            reports=[f"https://example.org/{n}"],
        )
        for n in range(40)
    ]
    new = [entry(f"new_{impact}.x", "failed", impact=impact, message=f"a new {impact}") for impact in ("leak", "crash")]
    return [*bugs, *new, *(entry(f"sound_{n}.x", title="It answers.") for n in range(58))]
