"""Lists NVIDIA's monthly releases, by the `TRITON_VERSION` file on each release branch of the server.

26.09 and 26.10 are from their release notes, and the last two from the versions of `tritonclient`.
"""

from collections.abc import Mapping

FIRST_WITH_ENGINES = "2.39"  # no earlier image has vLLM or TensorRT-LLM
FIRST_WITH_THE_FRONTEND = "2.53"  # 24.12, for the OpenAI frontend
# By the tag of the image, oldest first.
SERVER_VERSIONS: Mapping[str, str] = {
    "23.07": "2.36.0",
    "23.08": "2.37.0",
    "23.09": "2.38.0",
    "23.10": "2.39.0",
    "23.11": "2.40.0",
    "23.12": "2.41.0",
    "24.01": "2.42.0",
    "24.02": "2.43.0",
    "24.03": "2.44.0",
    "24.04": "2.45.0",
    "24.05": "2.46.0",
    "24.06": "2.47.0",
    "24.07": "2.48.0",
    "24.08": "2.49.0",
    "24.09": "2.50.0",
    "24.10": "2.51.0",
    "24.11": "2.52.0",
    "24.12": "2.53.0",
    "25.01": "2.54.0",
    "25.02": "2.55.0",
    "25.03": "2.56.0",
    "25.04": "2.57.0",
    "25.05": "2.58.0",
    "25.06": "2.59.0",
    "25.07": "2.59.1",
    "25.08": "2.60.0",
    "25.09": "2.61.0",
    "25.10": "2.62.0",
    "25.11": "2.63.0",
    "25.12": "2.64.0",
    "26.01": "2.65.0",
    "26.02": "2.66.0",
    "26.03": "2.67.0",
    "26.04": "2.68.0",
    "26.05": "2.69.0",
    "26.06": "2.70.0",
    "26.07": "2.71.0",
    "26.08": "2.72.0",
    "26.09": "2.73.0",
    "26.10": "2.74.0",
    "26.11": "2.75.0",
    "26.12": "2.76.0",
}
# By what follows the tag, as in 26.06-vllm-python-py3.
ENGINES_BY_SUFFIX: Mapping[str, tuple[str, ...]] = {
    "py3": (),
    "vllm-python-py3": ("vllm",),
    "trtllm-python-py3": ("trtllm", "trtllm-llmapi"),
}
SUFFIXES_WITHOUT_A_SERVER = ("py3-min", "py3-sdk")
