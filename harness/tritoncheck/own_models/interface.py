"""Reads what a model's served config promises to clients. Its `parameters` may hold secrets, and are left out."""

from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelInstanceGroup

from tritoncheck.models.declared_tensors import Declared, inputs_of, outputs_of
from tritoncheck.record.client_view import DeclaredTensor, Interface
from tritoncheck.support.wording import counted


def interface_of(config: Any) -> Interface:
    return Interface(
        inputs={name: _tensor(each) for name, each in inputs_of(config).items()},
        outputs={name: _tensor(each) for name, each in outputs_of(config).items()},
        max_batch_size=config.max_batch_size,
        is_decoupled=config.model_transaction_policy.decoupled,
        takes_sequences=config.HasField("sequence_batching"),
        scheduling=_scheduling(config),
    )


def _tensor(declared: Declared) -> DeclaredTensor:
    shape = [*([-1] if declared.max_batch_size else []), *declared.dims]
    return DeclaredTensor(datatype=declared.datatype, shape=shape, optional=declared.optional)


def _scheduling(config: Any) -> dict[str, str]:
    batcher, queue = config.dynamic_batching, config.dynamic_batching.default_queue_policy
    kind_of = ModelInstanceGroup.Kind.Name
    groups = (f"{counted(each.count, 'instance')} of {kind_of(each.kind)}" for each in config.instance_group)
    return {
        "its dynamic batcher": "on" if config.HasField("dynamic_batching") else "off",
        "its queue delay": f"{batcher.max_queue_delay_microseconds:,} µs",
        "its queue's limit": counted(queue.max_queue_size, "request") if queue.max_queue_size else "none",
        "its queue's timeout": f"{timeout:,} µs" if (timeout := queue.default_timeout_microseconds) else "none",
        "its response cache": "on" if config.response_cache.enable else "off",
        "its instance group": " and ".join(groups) or "none",
    }
