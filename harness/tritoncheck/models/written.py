"""Defines the models that a case writes itself."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritoncheck import fixtures
from tritoncheck.models.config import write_config
from tritoncheck.models.python_source import KIT, python_source
from tritoncheck.models.served import ServedModel
from tritoncheck.support.errors import BadInput

Code = Callable[..., Any] | str
Tensors = Mapping[str, str | Mapping[str, Any]]
Files = Mapping[str, str | bytes]

_TENSOR = re.compile(r"(?:TYPE_)?(?P<type>[A-Z0-9]+)(?:\[(?P<dims>-?\d+(?:, *-?\d+)*)\])?(?P<optional>\?)?")


class Model:
    """A model's folder in a repository. `config` has fields of `config.pbtxt`, and `pbtxt` is text to add to them."""

    def __init__(
        self,
        name: str,
        *,
        files: Files | None = None,
        pbtxt: str = "",
        repository: int = 0,
        auto_complete: bool = False,
        **config: Any,
    ) -> None:
        self.name = name
        self.backend: str | None = config.get("backend")  # a target without it cannot run the check
        self.repository = repository  # which of the server's repositories it goes into
        self._files = files or {}
        self._pbtxt = pbtxt
        self._auto_complete = auto_complete
        self._config = config

    def write(self, repository: Path) -> ServedModel:
        folder = repository / self.name
        folder.mkdir(parents=True, exist_ok=True)
        if self._config or self._pbtxt:
            self._write_config(folder)
        for name, content in {**self._own_files(), **self._files}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
            if name.endswith(".py"):
                # The stub would write bytecode here, and Triton would take that for a changed model.
                (folder / name).with_name("__pycache__").touch()
        return ServedModel(
            self.name, [self.name], repository=self.repository, auto_complete=self._auto_complete, start_seconds=60
        )

    def _own_files(self) -> Files:
        return {}

    def _write_config(self, folder: Path) -> None:
        from google.protobuf.json_format import ParseError

        try:
            write_config(folder, self._config)
        except ParseError as error:
            reason = str(error).splitlines()[0].rstrip(".")
            raise BadInput(f"{self.name}: {reason}. Give a field that tritonclient lacks as text, in pbtxt=.") from None
        with (folder / "config.pbtxt").open("a", encoding="utf-8") as file:
            file.write(f"{self._pbtxt}\n")


class Python(Model):
    """A model for the Python backend. `code` is a function of one request, a model class, or a whole `model.py`."""

    def __init__(
        self,
        name: str,
        code: Code | Mapping[int, Code],
        *,
        inputs: Tensors | None = None,
        outputs: Tensors | None = None,
        decoupled: bool = False,
        instances: int = 1,
        **options: Any,
    ) -> None:
        defaults = {
            "backend": "python",
            **_interface(inputs, outputs),
            "instance_group": [{"kind": "KIND_CPU", "count": instances}],
            "model_transaction_policy": {"decoupled": True} if decoupled else None,
        }
        # None takes a default away, so that `pbtxt` or auto-complete can supply the field.
        super().__init__(name, **{field: value for field, value in (defaults | options).items() if value is not None})
        self._versions = code if isinstance(code, Mapping) else {1: code}

    def _own_files(self) -> Files:
        kit = Path(fixtures.__file__).with_name("model_kit.py").read_bytes()
        files: dict[str, str | bytes] = {}
        for version, code in self._versions.items():
            files |= {f"{version}/model.py": python_source(code), f"{version}/{KIT}.py": kit}
        return files


class Echo(Python):
    """Returns its input `x` as `y`, after waiting at the gate if it is `gated`, and after `seconds`."""

    def __init__(
        self,
        name: str = "echo",
        *,
        gated: bool = False,
        seconds: float = 0,
        tensor: str = "INT32",
        versions: Sequence[int] = (1,),
        **options: Any,
    ) -> None:
        def echo(request: Any) -> dict[str, Any]:
            if gated:
                request.wait_at_gate()
            time.sleep(seconds)
            return {"y": request["x"]}

        super().__init__(name, dict.fromkeys(versions, echo), inputs={"x": tensor}, outputs={"y": tensor}, **options)


@dataclass(frozen=True)
class Step:
    """One step of an ensemble. `inputs` and `outputs` map the model's tensor names to the ensemble's."""

    model: str
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    version: int = -1


class Ensemble(Model):
    def __init__(
        self, name: str, *steps: Step, inputs: Tensors | None = None, outputs: Tensors | None = None, **options: Any
    ) -> None:
        scheduled = [
            {"model_name": s.model, "model_version": s.version, "input_map": s.inputs, "output_map": s.outputs}
            for s in steps
        ]
        defaults = {"platform": "ensemble", **_interface(inputs, outputs), "ensemble_scheduling": {"step": scheduled}}
        super().__init__(name, **(defaults | options))

    def _own_files(self) -> Files:
        return {"1/empty": ""}  # Triton wants a version's folder


def _interface(inputs: Tensors | None, outputs: Tensors | None) -> dict[str, Any]:
    sides = {
        "input": {"x": "INT32"} if inputs is None else inputs,
        "output": {"y": "INT32"} if outputs is None else outputs,
    }
    return {side: [{"name": name, **_tensor(kind)} for name, kind in given.items()] for side, given in sides.items()}


def _tensor(kind: str | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(kind, str):
        return kind
    if not (parts := _TENSOR.fullmatch(kind)):
        raise BadInput(f"'{kind}' is not a tensor such as 'INT32', 'FP32[2,-1]' or the optional 'STRING[1]?'.")
    return {
        "data_type": f"TYPE_{parts['type']}".replace("BYTES", "STRING"),
        "dims": [int(size) for size in (parts["dims"] or "-1").split(",")],
        **({"optional": True} if parts["optional"] else {}),
    }
