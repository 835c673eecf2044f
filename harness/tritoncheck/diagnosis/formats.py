"""Parses the headers that Triton and the libraries inside it put on a line."""

import json
import re
from typing import NamedTuple

# Triton's default format is glog's, which gRPC, TensorFlow and PyTorch share, give or take a bracket.
# People who tidy a log take out the fraction of a second, the time or the thread.
GLOG = re.compile(
    r"(?:\[?(?P<level>[IWEF])\d{3,8}(?: (?:(?P<clock>\d\d:\d\d:\d\d\.\d+)|\d\d:\d\d(?::\d\d)?))?"
    r"|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z (?P<iso_level>[IWEF]))"
    r" +(?:\d+ +)?(?P<source>[\w./-]{1,200}:\d+)\] ?"
)
# What is left of that header when a paste has lost its beginning.
_TRIMMED = re.compile(r"[\d:. ]{0,40}(?P<source>[a-z_]{1,60}\.(?:cc|h|hpp|py):\d+)\] ?")
_LEVEL = r"(?P<level>DEBUG|TRACE|VERBOSE|INFO|WARN|WARNING|ERROR|CRITICAL|FATAL)"
_TIME = r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[\d.,]*"
# Headers that only the engines print, so they show that a log is from Triton's world.
ENGINE_HEADERS = [
    rf"{_LEVEL} \d\d-\d\d \d\d:\d\d:\d\d[\d.]* \[?[\w./-]+:\d+\] ?",  # vLLM
    rf"\[(?:TensorRT-LLM|FT|TM)\] ?\[{_LEVEL}\] ?",  # also FasterTransformer and TurboMind
    r"(?:\[[\d/:-]+\] )?\[TRT(?:-LLM)?\] (?:\[RANK \d+\] )?\[(?P<level>[VIWEF])\] ?",
    rf"\[[\d.]+\] \[[^\]]+\] +\S+ +(?=UCX +{_LEVEL})",
    rf"(?:\[{_TIME}\] )?\S+:\d+:\d+ \[\d+\] (?:\S+ )?(?=NCCL {_LEVEL})",
    r"(?:[\d:. -]+)?\[(?P<level>[VIWEF]):onnxruntime[^\]]*\] ?",
]
OTHER_HEADERS = [
    rf"\[libprotobuf {_LEVEL} [^\]]*\] ?",
    r"\[[\d/:-]+\] \[(?P<level>[VIWEF])\] ?",  # TensorRT's own tools
    r"\[(?P<level>[IWEF])(?:\d{3,4} [\d:.]+)? [\w.]+:\d+\] ?",  # PyTorch
    rf"{_TIME}: (?P<level>[IWEF]) \S+\] ?",  # TensorFlow
    rf"\[?{_TIME}\]?[\s|:-]+(?:\S+ - )?\[?{_LEVEL}\b\]?[\s|:-]*",  # Python's logging, as most people set it up
    rf"\d+:\d\d:\d\d\.\d+ +\d+ +0x[0-9a-f]+ {_LEVEL} +",  # GStreamer, under DeepStream
    rf"\[{_LEVEL}\]:? ?",
    rf"{_LEVEL}:(?:[\w.]+:(?=\S)| ?)",
    r"\S+:\d+: (?=\w*(?P<level>W)arning: )",  # Python's warnings
]
TRITON_SOURCE = re.compile(
    r"(?:main|server|tritonserver|metrics|libtorch|onnxruntime|tensorrt|tensorflow|python(?:_be)?|stub_launcher"
    r"|openvino|libfastertransformer|logging|autofill|filesystem|api|\w+_(?:manager|scheduler|backend)"
    r"|(?:model|backend|infer|pb|grpc|http|stream_infer|instance|dali|onnx|libtorch|tensorrt|sagemaker)_\w+)"
    r"\.(?:cc|h|hpp):|model\.py:"
)
_HEADERS = [(re.compile(header), header in ENGINE_HEADERS) for header in ENGINE_HEADERS + OTHER_HEADERS]
# Which worker is speaking: vLLM's and Ray's `(Worker pid=7)`, PyTorch's `[rank0]:`, Open MPI's `[host:7]`.
_WORKER = re.compile(r"^(?: *\([\w =.-]{0,60}pid=\d+[^)]{0,40}\) ?|\[rank\d+\]: ?|\[[\w.-]+: ?\d+ *(?::\d+)*\] )*")
_QUOTED_FAILURE = re.compile(r'"(?:[Ff]ailed to |ERROR: |Poll failed |UNAVAILABLE: |\[vllm\] )')
_SEVERITY = {"W": "warning", "E": "error", "C": "error", "F": "error"}


class LogEntry(NamedTuple):
    level: str | None  # info, warning or error; None for bare output
    message: str  # a quoted one can hold several lines
    source: str = ""  # file and line, from a header in Triton's format
    recognised: bool = False


def parse(line: str) -> LogEntry:
    body = _WORKER.sub("", line, count=1)
    text = body.lstrip()
    if header := GLOG.match(text):
        level = _SEVERITY.get(header["level"] or header["iso_level"], "info")
        source = header["source"]
        return LogEntry(level, _unquote(text[header.end() :].strip()), source, bool(TRITON_SOURCE.match(source)))
    for pattern, recognised in _HEADERS:
        if header := pattern.match(text):
            return LogEntry(_SEVERITY.get(header["level"][0], "info"), text[header.end() :], recognised=recognised)
    if header := _TRIMMED.match(text):
        source = header["source"]
        return LogEntry(None, _unquote(text[header.end() :].strip()), source, bool(TRITON_SOURCE.match(source)))
    # A message that was copied without its header keeps its quotes.
    return LogEntry(None, _unquote(text) if _QUOTED_FAILURE.match(text) else body)


def speaker(line: str) -> str:
    """Returns the tag of the worker process that wrote a line, if it has one."""
    return line.removesuffix(_WORKER.sub("", line, count=1)).strip()


def seconds_of_day(line: str) -> float | None:
    """Returns a line's time of day, or None unless its header has the default format, with microseconds."""
    header = GLOG.match(line)
    if not header or not header["clock"]:
        return None
    hours, minutes, seconds = map(float, header["clock"].split(":"))
    return hours * 3600 + minutes * 60 + seconds


def _unquote(message: str) -> str:
    """Decodes a message, which is a JSON string from release 2.46 on. A paste may have cut off its end."""
    if not message.startswith('"'):
        return message
    try:
        return str(json.loads(message, strict=False))
    except ValueError:
        return message[1:].replace("\\n", "\n").replace('\\"', '"')
