"""Starts a target's OpenAI-compatible frontend in place of `tritonserver`. It is one process with Triton inside."""

import json
import re
from collections.abc import Callable, Sequence, Set
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from tritoncheck.client.endpoint import Ports
from tritoncheck.client.openai_api import READY_PATH, FrontendStatus
from tritoncheck.deployment.command import ServerOptions
from tritoncheck.deployment.process_tree import ProcessTree
from tritoncheck.deployment.program import TRITONSERVER, ServerProgram
from tritoncheck.models.served import ServedModel
from tritoncheck.models.source import ModelSource
from tritoncheck.runtimes.base import Process
from tritoncheck.runtimes.killing import SHARED_MEMORY, STUB_REGION
from tritoncheck.settings.flag_paths import CHAT_TEMPLATE, TOKENIZER
from tritoncheck.support.errors import LacksFeature, MissingBackend, NotRun
from tritoncheck.support.flag_names import SERVER_FLAGS
from tritoncheck.support.flags import Flag, read_flags, values_of, words_of
from tritoncheck.targets.base import PreparedTarget
from tritoncheck.targets.inventory import Inventory
from tritoncheck.text.dialects import is_vllms
from tritoncheck.text.openai_route import OpenAiRoute

PROGRAM = "python/openai/openai_frontend/main.py"  # under the target's home
PACKAGE = "transformers"  # it imports this, which only the images for LLMs have
_REGION = re.compile(STUB_REGION + "[0-9a-f-]{36}")
# Chat needs a tokenizer only for its template. This one hands the message on as it is, so that answers stay known.
_TOKENIZER_FILES = {
    "tokenizer_config.json": {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "chat_template": "{{ messages[-1]['content'] }}",
    },
    "tokenizer.json": {
        "version": "1.0",
        "added_tokens": [],
        "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
    },
}


class OpenAiFrontend(ServerProgram):
    live_path = READY_PATH
    status = FrontendStatus
    serves_grpc = False
    controls_models = False

    def why_absent(self, target: PreparedTarget) -> str | None:
        if f"{target.home}/{PROGRAM}" not in target.inventory.paths:
            return "the target has no OpenAI frontend, which NVIDIA's images have from 24.12 on"
        if PACKAGE not in target.inventory.packages:
            return (
                f"the target's OpenAI frontend needs the package {PACKAGE}, which the first python3 on its PATH lacks"
            )
        return None

    def require_fit(self, target: PreparedTarget, source: ModelSource | None) -> None:
        if target.target.kind != "address" and (reason := self.why_absent(target)):
            raise MissingBackend(reason)
        if source and (reason := source.why_unfit_for_the_frontend()):
            raise LacksFeature(reason)

    def known_flags(self, inventory: Inventory) -> Set[str]:
        return SERVER_FLAGS | inventory.server_flags | inventory.frontend_flags

    def why_not_given(self, flag: Flag, inventory: Inventory) -> str | None:
        if flag.name not in inventory.frontend_flags:
            return "the OpenAI frontend has no such flag"
        return "the OpenAI frontend cannot poll" if flag == Flag("--model-control-mode", ("poll",)) else None

    def taken_of(self, flags: Sequence[str], inventory: Inventory) -> Sequence[str]:
        return words_of([flag for flag in read_flags(flags) if flag.name in inventory.frontend_flags])

    def flags_when_idle(self, users: Sequence[str]) -> Sequence[str]:
        return ()

    def arrange(
        self, served: Sequence[ServedModel], source: ModelSource | None, options: ServerOptions
    ) -> tuple[Sequence[ServedModel], ServerOptions]:
        models, flags = source.settle_from_files(served) if source else served, options.flags
        if source and not any(model.text or model.cannot_be_prompted for model in models):
            raise LacksFeature("there is no text model to ask through the OpenAI frontend")
        first, *others = [folder for folder in options.repositories if any(folder.iterdir())] or options.repositories
        if others:
            raise NotRun("the OpenAI frontend serves only one repository, so give them one at a time")
        own_flags = list(flags)
        if not values_of(TOKENIZER, flags):
            _write_tokenizer(tokenizer := options.repositories[0].with_name("tokenizer"))
            own_flags.append(f"{TOKENIZER}={tokenizer}")
        # Left alone, it sends TensorRT-LLM's tensors to every model whose backend is not named vllm.
        all_are_vllms = all(is_vllms(model.text.dialect) for model in models if model.text)
        if all_are_vllms and not values_of("--backend", flags):
            own_flags.append("--backend=vllm")
        keeps_the_prompt = not (values_of(TOKENIZER, flags) or values_of(CHAT_TEMPLATE, flags))
        # It cannot run under mpirun, so TensorRT-LLM has to start its ranks itself.
        env = {"TRTLLM_ORCHESTRATOR": "1", **options.env} if options.mpi else options.env
        opens_ports = options.opens_ports or options.mpi is not None
        return [_routed(model, keeps_the_prompt) for model in models], replace(
            options, repositories=[first], flags=own_flags, env=env, mpi=None, opens_ports=opens_ports
        )

    def settle(
        self, loaded: Sequence[ServedModel], source: ModelSource, read_config: Callable[[str], object]
    ) -> Sequence[ServedModel]:
        return loaded  # it shows no config, so `arrange` has gone by the files

    def command(self, home: str, name: str, options: ServerOptions, address: str, ports: Ports) -> list[str]:
        listening = [f"--host={address}", f"--openai-port={ports.http}"]
        if values_of("--enable-kserve-frontends", options.flags):  # the port for metrics is spare
            listening += [f"--kserve-http-port={ports.metrics}", f"--kserve-grpc-port={ports.grpc}"]
        return [*invocation(home), _repository_flag(options), "--uvicorn-log-level=warning", *options.flags, *listening]

    def ports_to_ask(self, reserved: Ports) -> Ports:
        return replace(reserved, metrics=reserved.http)

    def tree(self, processes: Sequence[Process], name: str, options: ServerOptions) -> ProcessTree:
        return ProcessTree(processes, [_repository_flag(options)], options.repositories, "python")

    def plan_clean_up(self, tree: Callable[[], ProcessTree], resources: ExitStack) -> None:
        resources.callback(remove_regions, tree().all_stubs)


FRONTEND = OpenAiFrontend()


def program_for(frontend: str | None) -> ServerProgram:
    """Returns what to start for a value of --frontend."""
    return FRONTEND if frontend else TRITONSERVER


def invocation(home: str) -> list[str]:
    # -B keeps it from writing into the target, and -u puts its last words in the log.
    return ["python3", "-B", "-u", f"{home}/{PROGRAM}"]


def _repository_flag(options: ServerOptions) -> str:
    """Returns the flag that names the repository, and also identifies the frontend's process."""
    return f"--model-repository={options.repositories[0]}"


def remove_regions(stubs: Sequence[Process]) -> None:
    """Removes the stubs' shared memory, which outlives a crash. The frontend has no flag to name it after its job."""
    for name in (word for stub in stubs for word in stub.command if _REGION.fullmatch(word)):
        with suppress(OSError):  # it is gone, or was inside a container
            (SHARED_MEMORY / name).unlink()


def _routed(model: ServedModel, keeps_the_prompt: bool) -> ServedModel:
    if not model.text:
        return replace(model, mpi=None)
    route = OpenAiRoute.in_front_of(model.text, is_vllm=is_vllms(model.text.dialect))
    return replace(model, text=replace(route, chat_keeps_the_prompt=keeps_the_prompt), mpi=None)


def _write_tokenizer(folder: Path) -> None:
    folder.mkdir()
    for name, content in _TOKENIZER_FILES.items():
        (folder / name).write_text(json.dumps(content))
