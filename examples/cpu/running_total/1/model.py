"""A model with state, which adds up the amounts of each sequence."""

import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args):
        self.totals = {}

    def execute(self, requests):
        return [pb.InferenceResponse([pb.Tensor("total", self.add(request))]) for request in requests]

    def add(self, request):
        sequence, amount = request.correlation_id(), pb.get_input_tensor_by_name(request, "amount").as_numpy()
        if not sequence:  # the batcher fills an idle slot with arbitrary bytes
            return amount
        total = self.totals.pop(sequence, 0) + amount
        if not request.flags() & pb.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END:
            self.totals[sequence] = total
        return total
