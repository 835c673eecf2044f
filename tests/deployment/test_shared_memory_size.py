from projects import RUNTIMES


def test_a_container_has_the_shared_memory_that_is_asked_for(project):
    size = "os.statvfs('/dev/shm')"
    project.model("m", start=f"assert {size}.f_blocks * {size}.f_frsize == 3000 << 20")
    project.write("tritoncheck.toml", "server.shm_mib = 3000")
    ran = project.run("--model-repository=models", "--gpus=none", "-k", "model_ready", *RUNTIMES["docker"])
    assert ran.only["verdict"] == "passed"
