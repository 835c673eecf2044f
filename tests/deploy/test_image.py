"""The stage of deploy/Dockerfile that records the digest. The others install packages, which takes minutes."""

import io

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
