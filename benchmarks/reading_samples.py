"""Time and peak memory of reading large files of samples, against merely parsing their lines.

Run: python benchmarks/reading_samples.py [--lines 100000]
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

from diagnose import measure

from tritoncheck.support.sample_files import MOST_FILE_BYTES, MOST_LINES

CONFIG = """name: "m" max_batch_size: 8
input { name: "text" data_type: TYPE_STRING dims: 1 }
input { name: "ids" data_type: TYPE_INT64 dims: -1 optional: true }"""
READ = f"""
import sys, pathlib
from tritoncheck.models.config import parse_config
from tritoncheck.samples.given import given_samples
from tritoncheck.support.errors import BadInput
try:
    print(sum(len(read().steps) for read in given_samples(pathlib.Path(sys.argv[1]), parse_config({CONFIG!r}))), "read")
except BadInput:
    print("refused")
"""
PARSE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def lines_by_form(number: int) -> dict[str, object]:
    text, ids = f"Please tell me about order {number}, which has not come.", list(range(number, number + 16))
    tensors = [("text", "BYTES", [text]), ("ids", "INT64", ids)]
    inputs = [{"name": name, "datatype": kind, "shape": [1, len(data)], "data": data} for name, kind, data in tensors]
    return {"one string": {"text": text}, "two inputs": {"text": text, "ids": ids}, "KServe bodies": {"inputs": inputs}}


def show(title: str, file: Path, *, is_parsed: bool) -> None:
    wall, cpu, peak, output = measure("-c", READ, str(file))
    ratio = f"{cpu / measure('-c', PARSE, str(file))[1]:.1f}" if is_parsed else ""
    print(f"{title:<22}{wall:>8.1f}{cpu:>8.1f}{peak:>9.0f}{ratio:>15}  {output.strip()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100_000)
    count = parser.parse_args().lines
    print(f"{'JSONL':<22}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'CPU / parsing':>15}")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "samples.jsonl")
        for form in lines_by_form(0):
            with file.open("w") as opened:
                opened.writelines(json.dumps(lines_by_form(number)[form]) + "\n" for number in range(count))
            show(form, file, is_parsed=True)
        file.write_text('{"text": "a"}\n' * (MOST_LINES + 1))
        show("too many lines", file, is_parsed=False)
        os.truncate(file, MOST_FILE_BYTES * 40)
        show("too large", file, is_parsed=False)


if __name__ == "__main__":
    main()
