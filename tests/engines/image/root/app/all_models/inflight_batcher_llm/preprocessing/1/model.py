"""A token is a byte."""

import json
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb


class TritonPythonModel:
    def initialize(self, args):
        folder = json.loads(args["model_config"])["parameters"]["tokenizer_dir"]["string_value"]
        assert Path(folder, "tokenizer_config.json").exists(), "the tokenizer is not mounted"

    def execute(self, requests):
        ids = (np.array([list(request.inputs()[0].as_numpy().item())], np.int32) for request in requests)
        return [
            pb.InferenceResponse(
                [pb.Tensor("INPUT_ID", tokens), pb.Tensor("REQUEST_INPUT_LEN", np.int32([[tokens.size]]))]
            )
            for tokens in ids
        ]
