"""What the doubles share. Their text comes from the reference engine, at the pace of an engine with CUDA graphs."""

import os
import queue
import re
import threading
import time
from importlib import metadata

import numpy as np
import triton_python_backend_utils as pb
from reference_engine import language
from reference_engine.engine import STEP_SECONDS, Decoding, HealthyEngine

TOKEN_SECONDS = 0.002


def _numbers(version):
    return tuple(map(int, re.match(r"[\d.]*\d", version)[0].split(".")))


SERVER = _numbers(os.environ["TRITON_SERVER_VERSION"])


def version_of(package):
    return _numbers(metadata.version(package))


def value(request, name, default=None):
    tensor = pb.get_input_tensor_by_name(request, name)
    return default if tensor is None else tensor.as_numpy().item()


def text_tensor(text, name="text_output"):
    return pb.Tensor(name, np.array([text.encode()], dtype=object))


def length_of(prompt):
    return len(language.tokenize(prompt))


class Reply:
    """The reply to one request. `outputs(reply, new)` makes a response's tensors, given the tokens that it adds."""

    def __init__(self, request, streams, outputs):
        self.sender, self.streams, self.outputs = request.get_response_sender(), streams, outputs
        self.tokens, self.sent, self.finished = [], 0, False

    def text(self, start=0, end=None):
        """Returns what these tokens add to the text. A character counts with its last token."""
        before = b"".join(self.tokens[:start]).decode(errors="ignore")
        return b"".join(self.tokens[:end]).decode(errors="ignore")[len(before) :]

    def respond(self, count, *, last):
        new, self.sent, self.finished = slice(self.sent, count), count, last
        self._send(pb.InferenceResponse(self.outputs(self, new)), last)

    def refuse(self, reason):
        self._send(pb.InferenceResponse([], error=pb.TritonError(reason)), last=True)

    def _send(self, response, last):
        self.sender.send(response, flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL if last else 0)


class _Engine(HealthyEngine):
    def step(self):
        time.sleep(TOKEN_SECONDS - STEP_SECONDS)
        super().step()

    def decode(self, sequence, token):
        return token


class _Client:
    def __init__(self, reply, unsent):
        self.reply, self.unsent = reply, unsent
        self.refuse, self.is_gone = reply.refuse, reply.sender.is_cancelled

    def send(self, token, logprobs, *, finish_reason):
        self.reply.tokens.append(token)
        self.reply.finish_reason = finish_reason
        if finish_reason or self.reply.streams:
            self.unsent.put((self.reply, len(self.reply.tokens), bool(finish_reason)))


class Generator:
    """A Python model that batches. A subclass calls `start`, and has an `execute` that calls `submit`.

    As upstream, another thread sends the responses, so the engine may run ahead of them.
    """

    merges = False  # tokens that wait to be sent go into one response

    def start(self, slots, report=lambda gauge, value: None):
        self.engine, self._unsent = _Engine(slots, 1, report), queue.SimpleQueue()
        self.engine.start(None)
        self._sending = threading.Thread(target=self._send_responses, daemon=True)
        self._sending.start()

    def submit(self, reply, prompt, max_tokens, temperature, stop=(), adapted=False):
        stop = [word.encode() for word in stop]
        self.engine.submit(Decoding(prompt, max_tokens, temperature, _Client(reply, self._unsent), 0, stop, adapted))

    def finalize(self):
        self.engine.stop()
        self._unsent.put(None)
        self._sending.join()

    def _send_responses(self):
        for reply, count, last in iter(self._unsent.get, None):
            if last or not self.merges:
                reply.respond(count, last=last)
            elif count > reply.sent:
                reply.respond(max(count, len(reply.tokens) - 1), last=False)
