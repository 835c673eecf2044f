import tomli

from tritoncheck.targets.releases import WHEELS_FILE


def test_arm_has_the_same_wheels_as_x86_from_its_first_release_on():
    x86, arm = (tomli.loads(WHEELS_FILE.with_name(name).read_text()) for name in ("wheels.toml", "wheels_aarch64.toml"))
    versions = [
        {name: (each["ngc"], each["wheel"]) for name, each in wheels["triton"].items()} for wheels in (x86, arm)
    ]
    assert versions[1] == {name: pair for name, pair in versions[0].items() if name >= "2.41"}
    packages = [{python: list(pinned) for python, pinned in wheels["python"].items()} for wheels in (x86, arm)]
    assert packages[0] == packages[1]
