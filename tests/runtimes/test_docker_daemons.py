"""Containers on daemons that differ from a stock Docker. Each is the real Docker, with some answers replaced."""

import docker
import pytest
from projects import BASE_IMAGE

from tritoncheck.doctor.targets import examine_registry
from tritoncheck.gpus.machine import Device
from tritoncheck.runtimes import docker_daemon
from tritoncheck.runtimes.base import Launch, Overlay
from tritoncheck.runtimes.docker import DockerRuntime
from tritoncheck.support.errors import Infrastructure
from tritoncheck.targets.image import Image

GPU = Device("GPU-absent", "", 0, None, None)


@pytest.fixture
def api(monkeypatch, slow):
    """Docker's client, which records in `asked` the host's settings of each container."""
    api = docker.from_env().api
    api.asked, create = [], api.create_container

    def create_container(**options):
        api.asked.append(options["host_config"])
        return create(**options)

    api.create_container = create_container
    monkeypatch.setattr(docker_daemon, "_connect", lambda: api)
    return api


@pytest.fixture
def run(tmp_path, slow):
    (tmp_path / "job").mkdir()

    def run(**launch):
        runtime = DockerRuntime(BASE_IMAGE)
        ended = runtime.run(Launch("job", tmp_path / "job", ["true"], **launch), 60)
        runtime.close()
        return ended

    return run


def as_podman(api, version):
    """Podman drops a request for devices unless it names CDI, always before 5.4, and has its own word for removal."""
    create, events = api.create_container, api.events

    def create_container(host_config, **options):
        requests = host_config.get("DeviceRequests") or []
        kept = [request for request in requests if request["Driver"] == "cdi" and version >= "5.4"]
        return create(host_config={**host_config, "DeviceRequests": kept}, **options)

    def podmans_events(**options):
        for event in events(**options):
            yield {**event, "Action": event["Action"].replace("destroy", "remove")}

    api.version = lambda: {"Components": [{"Name": "Podman Engine", "Version": version}]}
    api.create_container, api.events = create_container, podmans_events


def gpus_asked_for(api):
    return [(request["Driver"], request["DeviceIDs"]) for host in api.asked for request in host["DeviceRequests"]]


def test_the_real_daemon_refuses_a_gpu_that_is_not_there(run):
    with pytest.raises(Infrastructure, match=r"NVIDIA Container Toolkit|GPU-absent"):
        run(gpus=[GPU])


@pytest.mark.parametrize(
    "refusal",
    [
        'could not select device driver "" with capabilities: [[gpu]]',
        "failed to discover GPU vendor from CDI: no known GPU vendor found",
        "AMD CDI spec not found",
    ],
)
def test_gpus_are_asked_for_by_uuid_through_the_hook_and_then_cdi(api, run, refusal):
    def start(container):
        through_cdi = gpus_asked_for(api)[-1][0] == "cdi"
        raise docker.errors.APIError("", explanation="unresolvable CDI devices" if through_cdi else refusal)

    api.start = start
    with pytest.raises(Infrastructure, match="NVIDIA Container Toolkit"):
        run(gpus=[GPU])
    assert gpus_asked_for(api) == [("", ["GPU-absent"]), ("cdi", ["nvidia.com/gpu=GPU-absent"])]


def test_podman_is_asked_for_gpus_through_cdi(api, run):
    as_podman(api, "5.8.2")
    with pytest.raises(Infrastructure, match="NVIDIA Container Toolkit"):
        run(gpus=[GPU])
    assert gpus_asked_for(api) == [("cdi", ["nvidia.com/gpu=GPU-absent"])]


def test_a_podman_that_would_drop_the_request_serves_only_checks_without_gpus(api, run):
    as_podman(api, "4.9.3")
    with pytest.raises(Infrastructure, match=r"Podman 4\.9\.3 ignores requests for GPUs"):
        run(gpus=[GPU])
    assert run() == (0, "")  # its removal was seen too
    assert api.asked[0]["PidsLimit"] == -1


def test_podman_is_given_no_overlay(api, run, tmp_path):
    as_podman(api, "5.8.2")
    for name in ("lower", "upper"):
        (tmp_path / name).mkdir()
    with pytest.raises(Infrastructure, match="in place of an overlay"):
        run(overlays=[Overlay.prepared(tmp_path / "lower", tmp_path / "upper", tmp_path)])


def test_doctor_does_not_blame_an_images_name_for_a_route_that_podman_lacks(api):
    def no_such_route(reference):
        raise docker.errors.NotFound("", explanation="Not Found")

    as_podman(api, "5.8.2")
    api.inspect_distribution = no_such_route
    assert examine_registry(Image("triton:26.07", "docker"), "triton:26.07").state == "note"


@pytest.mark.parametrize(
    ("option", "user_namespace", "security"),
    [("name=apparmor", None, None), ("name=userns", "host", None), ("name=selinux", None, ["label=disable"])],
)
def test_a_container_is_let_out_of_only_the_confinement_that_is_in_its_way(api, run, option, user_namespace, security):
    info = api.info()
    api.info = lambda: {**info, "SecurityOptions": ["name=seccomp,profile=default", option]}
    assert run() == (0, "")
    assert (api.asked[0].get("UsernsMode"), api.asked[0].get("SecurityOpt")) == (user_namespace, security)
