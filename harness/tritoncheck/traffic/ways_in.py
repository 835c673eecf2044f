"""Lists the ways in for tensors, and says which of them a server has."""

from typing import Any

from tritoncheck.client.endpoint import Endpoint
from tritoncheck.traffic.over_grpc import GrpcCaller
from tritoncheck.traffic.over_http import GenerateCaller, HttpBinaryCaller, HttpJsonCaller
from tritoncheck.traffic.tensor_caller import TensorCaller

CALLERS: dict[str, type[TensorCaller]] = {
    caller.way_in: caller for caller in (GrpcCaller, HttpBinaryCaller, HttpJsonCaller, GenerateCaller)
}


def usual_caller(endpoint: Endpoint, config: Any, version: str) -> TensorCaller:
    """Returns gRPC, which serves every kind of model, or else the nearest that HTTP has."""
    if endpoint.has_grpc:
        return GrpcCaller(endpoint, config, version)
    over_http = GenerateCaller if config.model_transaction_policy.decoupled else HttpBinaryCaller
    return over_http(endpoint, config, version)
