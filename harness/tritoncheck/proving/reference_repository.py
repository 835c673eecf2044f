"""Writes the model repository on which the `own_models` cases are proved, with or without a fault."""

import shutil
from pathlib import Path

from tritoncheck import fixtures
from tritoncheck.models.config import write_config
from tritoncheck.support.errors import BadInput
from tritoncheck.support.wording import nearest

MODEL_FAULTS = (
    "absent_version",
    "nan",
    "wrong_shape",
    "empty",
    "swapped_rows",
    "mixed_sequences",
    "memory_leak",
    "file_leak",
    "broken_by_cancel",
    "last_row_zero",
    "killed_by_nan",
    "garbled_metrics",
    "crash_at_unload",
    "metric_gone",
    "smaller_batches",
)
_SCHEDULERS = {"scale": "dynamic_batching", "total": "sequence_batching"}


def write_repository(folder: Path, fault: str | None) -> Path:
    """Writes it inside `folder`, which has to be empty, and returns its path."""
    if fault and fault not in MODEL_FAULTS:
        raise BadInput(f"The reference model has no fault '{fault}'. {nearest(fault, MODEL_FAULTS)}")
    repository = folder / "models"
    for name, scheduler in _SCHEDULERS.items():
        config = {
            "backend": "python",
            "max_batch_size": 2 if fault == "smaller_batches" else 4,
            scheduler: {},
            "input": [{"name": "x", "data_type": "TYPE_FP32", "dims": [4]}],
            "output": [{"name": "y", "data_type": "TYPE_FP32", "dims": [4]}],
            "instance_group": [{"kind": "KIND_CPU"}],
            "version_policy": {"specific": {"versions": [1, 2] if fault == "absent_version" else [1]}},
            "parameters": {"fault": fault or ""},
        }
        write_config(repository / name, config)
        (repository / name / "1").mkdir()
        shutil.copy(Path(fixtures.__file__).with_name("reference_model.py"), repository / name / "1/model.py")
    return repository
