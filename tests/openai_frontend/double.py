"""Stands for upstream's OpenAI frontend, with the bugs of the release that RELEASE names, in front of a real Triton.

Upstream is one Python process with Triton inside it. So this process becomes Triton, and its child answers requests.
"""

import argparse
import json
import os
import signal
import socket
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

HOME = Path(__file__).parents[3]
RELEASE = os.environ["RELEASE"]
FIELDS = {"model", "prompt", "messages", "stream", "max_tokens", "temperature", "top_p", "ignore_eos"}
FIELDS |= {"stop", "seed", "logprobs", "top_logprobs", "response_format"}  # the last of which it ignores
FIELDS |= {"stream_options"} if RELEASE >= "25.11" else set()
holds_a_request, has_lost_a_stub = threading.Event(), threading.Event()


def ask_triton(path, body=None):
    data = None if body is None else json.dumps(body).encode()
    return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{triton_port}/v2/{path}", data)


def responses(request):
    """Yields each of the model's responses. Up to 25.05, the bindings drop an error in silence."""
    prompt = request["prompt"] if "prompt" in request else request["messages"][-1]["content"]
    if "messages" in request and getattr(options, "chat_template", None):
        everything = " ".join(message["content"] for message in request["messages"])
        prompt = Path(options.chat_template).read_text().format(prompt, everything=everything)
    sampling = {"max_tokens": request.get("max_tokens", 16), "temperature": request.get("temperature", 1)}
    sampling["ignore_eos"] = request.get("ignore_eos", False)
    inputs = {"text_input": prompt, "stream": request.get("stream", False), "exclude_input_in_output": True}
    sampling |= {name: request[name] for name in ("stop", "seed", "frequency_penalty") if name in request}
    inputs |= {"return_num_input_tokens": True, "return_num_output_tokens": True}
    inputs |= {"return_logprobs": bool(request.get("logprobs"))}
    path = f"models/{request['model']}/generate_stream"
    try:
        lines = ask_triton(path, {**inputs, "sampling_parameters": json.dumps(sampling)})
    except HTTPError as refusal:
        lines = refusal
    for line in filter(bytes.strip, lines):
        response = json.loads(line.removeprefix(b"data: "))
        if "error" in response and RELEASE >= "25.06":
            raise OSError(response["error"])
        yield response


def usage_of(made):
    if RELEASE < "25.11" or "num_input_tokens" not in made[0]:
        return None
    prompt, completion = made[0]["num_input_tokens"], sum(each["num_output_tokens"] for each in made)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def logprobs_of(output, is_chat):
    steps = [[(each["decoded_token"], each["logprob"]) for each in step.values()] for step in json.loads(output)]
    if is_chat:
        entries = [[{"token": token, "logprob": logprob} for token, logprob in step] for step in steps]
        return {"content": [{**step[0], "top_logprobs": step} for step in entries]}
    tokens, logprobs = zip(*(step[0] for step in steps), strict=True)
    return {"tokens": tokens, "token_logprobs": logprobs, "top_logprobs": list(map(dict, steps))}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path == "/v1/models":
            names = [model["name"] for model in json.load(ask_triton("repository/index", {}))]
            return self.answer(200, {"object": "list", "data": [{"id": name} for name in names]})
        is_ready = RELEASE < "26.04" or not has_lost_a_stub.is_set()
        return self.answer(404 if self.path != "/health/ready" else 200 if is_ready else 400, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.is_chat = self.path == "/v1/chat/completions"
        if self.headers["Content-Type"] != "application/json" or request.keys() - FIELDS:
            return self.answer(422, {"detail": "Extra inputs are not permitted"})
        if "messages" not in request and "prompt" not in request:
            return self.answer(404, {"detail": "Not Found"})
        if request.get("logprobs") and RELEASE < "25.12":
            return self.answer(400, {"detail": "logit bias and log probs not currently supported"})
        try:
            if self.is_chat and not options.tokenizer:
                raise OSError("Unknown tokenizer")
            if request.get("stream"):
                return self.stream(request)
            made = list(responses(request))
        except OSError as error:
            holds_a_request.set()
            if not any("python_backend_stub" in Path(f"/proc/{pid}/cmdline").read_text() for pid in siblings()):
                has_lost_a_stub.set()
            return self.answer(500 if RELEASE >= "25.11" else 400, {"detail": str(error)})
        return self.answer(200, self.document(made[0], "stop", "message", usage=usage_of(made)))

    def stream(self, request):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        was_to_close, self.close_connection, made = self.close_connection, True, []
        if self.is_chat:
            self.event(self.document({}, None))
        with suppress(OSError):  # a failure in mid-stream cuts the connection
            for response in responses(request):
                made.append(response)
                self.event(self.document(response, None))
            self.event(self.document({}, "stop"))
            if request.get("stream_options"):
                self.event(self.document({}, None, usage=usage_of(made)) | {"choices": []})
            self.event("[DONE]")
            self.wfile.write(b"0\r\n\r\n")
            self.close_connection = was_to_close

    def document(self, response, finish_reason, part="delta", **more):
        text = response.get("text_output", "")
        logprobs = logprobs_of(response["logprobs"], self.is_chat) if "logprobs" in response else None
        content = {part: {"role": "assistant", "content": text}} if self.is_chat else {"text": text}
        choice = {"index": 0, "finish_reason": finish_reason, "logprobs": logprobs, **content}
        of_chat = "chat.completion.chunk" if part == "delta" else "chat.completion"
        about = {"id": f"cmpl-{uuid.uuid4()}", "created": int(time.time()), "model": "m", "system_fingerprint": None}
        return {
            **about,
            "object": of_chat if self.is_chat else "text_completion",
            "choices": [choice],
            **more,
        }

    def event(self, document):
        data = f"data: {document if document == '[DONE]' else json.dumps(document)}\n\n".encode()
        try:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        except OSError:  # the client has gone, and the generation goes on
            holds_a_request.set()

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def siblings():
    files = Path(f"/proc/{os.getppid()}/task").glob("*/children")
    return [pid for file in files for pid in file.read_text().split()]


def triton_is_ready():
    with suppress(OSError):
        return ask_triton("health/ready").status == 200
    return False


def serve(triton):
    while not triton_is_ready():
        time.sleep(0.05)
    ThreadingHTTPServer.request_queue_size = 1024
    server = ThreadingHTTPServer((options.host, options.openai_port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    while triton_is_ready():
        time.sleep(0.1)
    if holds_a_request.is_set():  # upstream first waits 30 s for it
        os.kill(triton, signal.SIGABRT)


parser = argparse.ArgumentParser()
for name in ("model-repository", "tokenizer", "backend", "host", "uvicorn-log-level"):
    parser.add_argument(f"--{name}")
parser.add_argument("--openai-port", type=int)
if RELEASE >= "26.08":
    parser.add_argument("--chat-template", help="Unlike --lora-separator, which this double lacks.")
    parser.add_argument("--flag-of-the-future")
options = parser.parse_args()
holder = socket.socket()
holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
holder.bind(("127.0.0.1", 0))
triton_port, parent = holder.getsockname()[1], os.getpid()
if os.fork():
    flags = [f"--model-repository={options.model_repository}", f"--backend-directory={HOME}/backends"]
    flags += ["--http-address=127.0.0.1", f"--http-port={triton_port}", "--allow-grpc=false", "--allow-metrics=false"]
    os.execv((HOME / "bin/tritonserver").resolve(), ["python3", *flags, "--disable-auto-complete-config"])
serve(parent)
