"""With accumulate_tokens, each response holds all the tokens so far, decoded together."""

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            inputs = [
                pb.Tensor("input_ids", np.array([list(given["text_input"].item())], np.int32)),
                pb.Tensor("input_lengths", np.int32([[len(given["text_input"].item())]])),
                pb.Tensor("request_output_len", given["max_tokens"]),
                pb.Tensor("streaming", given["stream"]),
            ]
            inner = pb.InferenceRequest(model_name="tensorrt_llm", requested_output_names=["output_ids"], inputs=inputs)
            sender, ids = request.get_response_sender(), []
            for response in inner.exec(decoupled=True):
                for tensor in response.output_tensors():
                    ids += tensor.as_numpy()[0].tolist()
                    text = bytes(ids).decode(errors="replace").encode()
                    sender.send(pb.InferenceResponse([pb.Tensor("text_output", np.array([text], dtype=object))]))
            sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
