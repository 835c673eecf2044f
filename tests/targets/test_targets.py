import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from projects import CHECKOUT, RUNTIMES

from tritoncheck.support import cache
from tritoncheck.targets import releases

NO_INDEX = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
STARTS = "def test_it(triton): assert triton.serve().is_ready()"


def selected(project, keyword, **options):
    ran = project.run("--collect-only", "-q", "-k", keyword, report=None, **options)
    return {line.split("::")[0].rpartition("/test_")[2][:-3] for line in ran.output.splitlines() if "::" in line}


@pytest.fixture
def from_a_wheel(tmp_path_factory, slow):
    """The command, from a wheel that was built from an sdist. Only its dependencies come from this environment."""
    folder = tmp_path_factory.mktemp("installed")
    source = shutil.copytree(CHECKOUT, folder / "source", ignore=shutil.ignore_patterns(".*", "reports", "build"))
    subprocess.run([sys.executable, "-m", "uv", "build", "--quiet", "--out-dir", folder, source], check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "paths.pth").write_text(f"{folder / 'site'}\n{sysconfig.get_path('purelib')}\n")
    assert {path.name.split("-")[0] for path in (folder / "site").iterdir()} == {"tritoncheck"}
    return (folder / "venv/bin/python", "-m", "tritoncheck", "run")


def test_a_packaged_case_with_a_slip_is_refused_once_it_is_selected(project, from_a_wheel):
    (case,) = from_a_wheel[0].parents[2].glob("site/**/test_float_parameter.py")
    case.write_text(case.read_text() + "    assert (False, 'a tuple is always true')\n")
    ran = project.run("-k", "float_parameter or double_content_type", program=from_a_wheel)
    assert ran.code == 1 and ran.junit_is_red and "test_float_parameter.py:" in ran.record["problems"][0]
    assert ran.only["case"] == "double_content_type"


def test_a_wheel_selects_and_runs_cases_outside_the_checkout(project, from_a_wheel):
    everything = {path.stem.removeprefix("test_") for path in (CHECKOUT / "cases").rglob("test_*.py")}
    for_a_repository = {path.stem.removeprefix("test_") for path in CHECKOUT.glob("cases/own_models/test_*.py")}
    for_the_frontend = {name for name in everything if name.startswith("openai_")}
    assert selected(project, "case", program=from_a_wheel) == everything - for_a_repository - for_the_frontend
    project.model("m")
    ran = project.run("--model-repository", "models", program=from_a_wheel)
    assert for_a_repository <= {result["case"] for result in ran.results if result["verdict"] == "passed"}
    assert selected(project, "mig", program=from_a_wheel) == {"mig_load"}
    assert selected(project, "7786", program=from_a_wheel) == {"gpu_selection"}
    ran = project.run("-k", "mig", program=from_a_wheel, report=None)
    assert (ran.code, ran.only["verdict"]) == (0, "passed")
    assert (project.folder / "reports/latest/junit.xml").exists()


def test_runs_that_start_at_once_share_one_download_and_the_cache_can_be_moved(project):
    releases.server_tree("2.51", "3.11")
    wheels = " ".join(str(path) for path in (cache.root() / "wheels").iterdir())
    project.case("starts", STARTS)
    env = NO_INDEX | {"PIP_FIND_LINKS": wheels, "TRITONCHECK_CACHE": str(project.folder / "cache")}
    runs = {name: project.start("-k", "test_starts", report=name, env=env) for name in "ab"}
    runs = [project.finish(process, name) for name, process in runs.items()]
    assert [ran.code for ran in runs] == [0, 0]
    assert sum(ran.output.count("downloading Triton 2.51") for ran in runs) == 1
    moved = (project.folder / "cache").rename(project.folder / "moved cache")
    assert project.run("-k", "two_ranks", env=NO_INDEX | {"TRITONCHECK_CACHE": str(moved)}).code == 0
    shutil.rmtree(moved)


def test_a_wheel_with_another_hash_is_refused(project):
    (project.folder / "index").mkdir()
    with zipfile.ZipFile(project.folder / "index/nvidia_pytriton-0.7.0-py3-none-manylinux_2_35_x86_64.whl", "w") as z:
        z.writestr("nvidia_pytriton-0.7.0.dist-info/METADATA", "Name: nvidia-pytriton\nVersion: 0.7.0\n")
    env = NO_INDEX | {"PIP_FIND_LINKS": str(project.folder / "index"), "TRITONCHECK_CACHE": str(project.folder / "c")}
    ran = project.run("-k", "mig_load", env=env)
    assert ran.only["verdict"] == "error" and "HASHES" in ran.only["message"]


def test_an_install_is_never_simulated_and_has_no_built_in_waivers(project):
    home = releases.server_tree("2.51", "3.11") / releases.HOME
    checks = '@affects(">=2.50,<2.57")\ndef test_bug(triton):\n triton.serve()\n with symptom(): assert False\n'
    project.case("own", f"{checks}@needs(gpus=1)\ndef test_gpu(triton): triton.serve()")
    ran = project.run("-k", "test_own or mig_load", "--triton", home, env={"CUDA_VISIBLE_DEVICES": ""})
    assert ran.verdicts == {"bug": "failed", "gpu": "error", "model_loads_on_its_slice": "not_applicable"}
    assert "Triton 2.57 fixes it" in ran.by_check["bug"]["message"]
    assert ran.by_check["model_loads_on_its_slice"]["missing_backend"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_patched_backend_is_laid_over_the_targets(project, runtime):
    project.write("patch/libtriton_python.so", "not a library")
    ran = project.run("-k", "one_model", "--backend", "python=patch", *RUNTIMES[runtime])
    assert ran.only["verdict"] == "failed" and "libtriton_python.so" in ran.only["message"]
    assert list(ran.record["backends"]) == ["python"]
    assert os.listdir(project.folder / "patch") == ["libtriton_python.so"]  # noqa: PTH208
