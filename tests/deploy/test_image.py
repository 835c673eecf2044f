"""The parts of deploy/Dockerfile that need no packages installed, which would take minutes."""

import io
import re
import subprocess
import venv

import docker
import pytest
from projects import BASE_IMAGE, CHECKOUT

from tritoncheck.targets.image import Image
from tritoncheck.targets.install import DIGEST_VARIABLE


@pytest.fixture
def client(slow):
    client = docker.from_env()
    yield client
    client.close()


def build(client, **arguments):
    recipe = io.BytesIO((CHECKOUT / "deploy/Dockerfile").read_bytes())
    options = {"target": "tested", "network_mode": "none", "rm": True, "forcerm": True}
    return client.images.build(fileobj=recipe, buildargs=arguments, **options)[0]


def test_it_records_the_digest_that_a_docker_run_of_its_base_records(client):
    digest = Image(BASE_IMAGE, "docker").prepare(None).digest
    image, base = build(client, DIGEST=digest), client.images.get(BASE_IMAGE)
    assert f"{DIGEST_VARIABLE}={digest}" in image.attrs["Config"]["Env"]
    assert base.attrs["RootFS"]["Layers"][0] == image.attrs["RootFS"]["Layers"][0]


def test_a_tag_is_not_recorded_as_a_digest(client):
    with pytest.raises(docker.errors.BuildError) as refusal:
        build(client, DIGEST=BASE_IMAGE)
    assert "returned a non-zero code" in refusal.value.msg


def test_the_images_pythonpath_comes_after_our_own_packages(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    venv.create(ours, symlinks=True)
    [site_packages] = ours.glob("lib/python3*/site-packages")
    theirs.mkdir()
    for file in (site_packages / "shared.py", theirs / "shared.py", theirs / "only_theirs.py"):
        file.touch()
    [step] = re.findall(r"^RUN (cd .*?\.pth)$", (CHECKOUT / "deploy/Dockerfile").read_text(), re.M | re.S)
    subprocess.run(["sh", "-c", step.replace("/opt/tritoncheck", str(ours))], check=True)
    program = "import os, shared, only_theirs; print(shared.__file__, os.environ['PYTHONPATH'])"
    printed = subprocess.check_output([ours / "bin/python", "-c", program], env={"PYTHONPATH": str(theirs)}, text=True)
    assert printed.split() == [str(site_packages / "shared.py"), str(theirs)]
