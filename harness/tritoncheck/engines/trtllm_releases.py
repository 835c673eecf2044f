"""Records what differs between releases of TensorRT-LLM's C++ backend."""

from dataclasses import dataclass

from tritoncheck.support.versions import in_range, series_of
from tritoncheck.targets.inventory import Inventory

# Images before 24.04 have no Python package to ask. By server version.
VERSION_WITHOUT_PACKAGE: dict[str, str] = {
    "2.37": "0.5.0",  # the base of 0.5.0's own Dockerfile
    "2.39": "0.5.0",
    "2.40": "0.6.1",
    "2.41": "0.7.0",
    "2.42": "0.7.1",
    "2.43": "0.8.0",
    "2.44": "0.8.0",
}

# Images before 25.02 hold neither templates nor converters. These commits of tensorrtllm_backend and of
# TensorRT-LLM are the tags of each release.
SOURCE_COMMITS: dict[str, tuple[str, str]] = {
    "0.5": ("47b609b670d6bb33a5ff113d98ad8a44d961c5c6", "ffd5af342a817a2689d38e4af2cc59ded877e339"),
    "0.6": ("867306b20d06b56fe23ca6bade2dc5bb4d456760", "9b3e12dbc820a8b72bcd7d712a8c9a54facf97df"),
    "0.7": ("9aedcf301221e3e3a75d4724aa0a74dc7b9e6461", "59f41c067d54838777351b143602ca1c4cad2fdc"),
    "0.8": ("41fe3a6a9daa12c64403e084298c6169b07d489d", "5955b8afbad2ddcc3156202b16c567e94c52248f"),
    "0.9": ("76464e9be06600f3979acad9c14857938a66ff9f", "250d9c293d5edbc2a45c20775b3150b1eb68b364"),
    "0.10": ("b92bdd79b6c50fb67203b6064e73662163012fe3", "9bd15f1937f52658fb116f30d58fea786ce5d03b"),
    "0.11": ("6791733e64fe7edd9eda7e0d804d0d04d30fb057", "05316d3313360012536ace46c781518f5afae75e"),
    "0.12": ("9a78477873574098c32467f0fd8a9d3b4c243d9b", "28fb9aacaa5a05494635194a9cbb264da9a744bd"),
    "0.13": ("f80395e67a464e229b6595acd8f9305b344a5d54", "201135e58aa525af7e523d091d4c9584229524bc"),
    "0.14": ("9958c21167e1a8e6bbddafc09b284904aaf22ab1", "b0880169d0fb8cd0363049d91aa548e58a41be07"),
    "0.15": ("8534b1cfd341399e046f60ef63a7d6beb549070b", "8f91cff22e7cc1feeb61f6edb58cd3bc91333fde"),
    "0.16": ("ad209ced188cbae19c7041d968dd4e6d3800ece2", "42a7b0922fc9e095f173eab9a7efa0bcdceadd0d"),
    "0.17": ("368eea9b13481a342caec025022c08c37ab816e8", "350625cc1c0754882f764a6df5540e35caa48ef3"),
}

LACKS = {
    "sampling_parameters": "TensorRT-LLM takes no sampling_parameters",
    "token_counts": "TensorRT-LLM is not asked to count its tokens",
    "engine_process": "TensorRT-LLM's engine runs inside the server",
    "lora": "TensorRT-LLM is not given an adapter",
}
# The first release that has each feature.
FEATURES_SINCE = {
    "cancellation": "0.6",
    "in_flight_metric": "0.6",
    "kv_cache_metric": "0.6",
    "pinning": "0.8",
    "several_engines": "0.9",  # in one server, through its orchestrator mode
    "graceful_exit": "0.10",  # until then worker ranks spin, and can only be killed
}


@dataclass(frozen=True)
class TrtllmRelease:
    version: str

    def lacks(self, feature: str) -> str | None:
        if feature in LACKS:
            return LACKS[feature]
        since = FEATURES_SINCE.get(feature, "0")
        if in_range(self.version, f">={since}"):
            return None
        return f"TensorRT-LLM has {feature.replace('_', ' ')} from {since} on, and this is {self.version}"

    def metric(self, family: str) -> str:
        return f"nv_trt_llm_{family}_{'statistics' if in_range(self.version, '==0.6.*') else 'metrics'}"

    def build_flags(self, context_tokens: int) -> list[str]:
        """Returns this release's flags for trtllm-build.

        What in-flight batching needs (paged KV cache, unpadded input and fused attention) is on by default.
        """
        length = "--max_seq_len" if in_range(self.version, ">=0.11") else "--max_output_len"
        flags = ["--max_input_len", str(context_tokens), length, str(context_tokens)]
        if in_range(self.version, "<0.12"):  # later releases decide both when the engine runs
            flags += ["--multi_block_mode", "enable"]  # where the repeated-token bug was
            flags += ["--use_custom_all_reduce", "disable"]  # it fails on GPUs without peer access
        return flags


def release_in(inventory: Inventory) -> TrtllmRelease:
    fallback = VERSION_WITHOUT_PACKAGE.get(series_of(inventory.server_version), "unknown")
    return TrtllmRelease(inventory.packages.get("tensorrt_llm", fallback))
