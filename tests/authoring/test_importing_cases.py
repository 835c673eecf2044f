"""What a case may name when it is imported, and whose code is whose."""

import sys

from tritoncheck.authoring.plain_asserts import is_users_code

ANNOTATED = """
from tritoncheck import Python, pb

Request = pb.InferenceRequest

def refuse(request: Request) -> dict[str, pb.Tensor] | pb.TritonError | None:
    return pb.TritonError("not today")

def test_it(triton):
    server = triton.serve(Python("model", refuse))
    body = {"inputs": [{"name": "x", "datatype": "INT32", "shape": [1], "data": [1]}]}
    assert "not today" in server.http("POST", "/v2/models/model/infer", body).text
"""


def test_a_model_may_be_annotated_and_a_broken_case_does_not_take_the_others_results(project):
    project.case("annotated", ANNOTATED)
    project.case("broken", "from tritoncheck import pb\nERROR = pb.TritonError('early')")
    ran = project.run("-k", "test_annotated.py")
    assert ran.code == 1 and ran.only["verdict"] == "passed" and "missing or damaged" not in ran.everything_written
    (problem,) = ran.record["problems"]
    assert "test_broken.py" in problem and "pb.TritonError exists only inside Triton" in problem


def test_a_package_behind_a_link_is_not_the_users_code(project, monkeypatch):
    library, helper = project.write("store/library.py", ""), project.write("helper.py", "")
    linked = project.folder / "site-packages"
    linked.symlink_to(library.parent)
    monkeypatch.setattr(sys, "path", [*sys.path, str(linked)])
    assert not is_users_code(str(linked / library.name)) and not is_users_code(str(library))
    assert is_users_code(str(helper))
