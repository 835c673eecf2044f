"""A small network with seeded weights, which turns features into an embedding of length 1."""

import numpy as np
import triton_python_backend_utils as pb

WIDTHS = [256, 2048, 2048, 64]


class TritonPythonModel:
    def initialize(self, args):
        random = np.random.RandomState(0)
        shapes = [WIDTHS[layer : layer + 2] for layer in range(len(WIDTHS) - 1)]
        self.layers = [(random.randn(*shape) / shape[0] ** 0.5).astype(np.float32) for shape in shapes]

    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("embedding", self.embed(request))]) for request in requests]

    def embed(self, request):
        values = pb.get_input_tensor_by_name(request, "features").as_numpy() - 0.5
        for weights in self.layers:
            values = np.tanh(np.einsum("bi,io->bo", values, weights))
        return values / np.linalg.norm(values, axis=1, keepdims=True)
