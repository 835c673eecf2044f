"""A requirements file is known by everything that pip would read for it."""

import hashlib

import pytest

from tritoncheck.settings.file import load_settings
from tritoncheck.settings.recorded import setup_of

INCLUDES = [
    ("-r base.txt", "lists/base.txt"),
    ("-rbase.txt  # shared", "lists/base.txt"),
    ("--requirement=\\\nbase.txt", "lists/base.txt"),
    ("six\n-c 'our pins.txt'", "lists/our pins.txt"),
    ("-r nested/outer.txt", "lists/nested/inner.txt"),
    ("./wheels/ours-1-py3-none-any.whl ; python_version > '3'", "wheels/ours-1-py3-none-any.whl"),
    ("ours[fast] @ file://{here}/ours.whl --hash=sha256:00", "ours.whl"),
    ("--no-index --find-links wheels\nours", "wheels/ours-1-py3-none-any.whl"),
    ("./ours[fast]", "ours/src/code.py"),
    ("-e ours", "ours/src/code.py"),
]


def packages_hash(project, requirements):
    project.write("tritoncheck.toml", '[server]\npackages = "lists/all.txt"')
    project.write("lists/all.txt", requirements.format(here=project.folder))
    return setup_of(load_settings(project.folder)).packages_hash


@pytest.mark.parametrize(("requirements", "included"), INCLUDES)
def test_a_change_to_what_is_included_is_noticed(project, requirements, included):
    project.write("lists/nested/outer.txt", "-r inner.txt\n-r ../all.txt")
    project.write(included, "one")
    before = packages_hash(project, requirements)
    project.write("ours/build/lib/left_by_pip.py", "")
    assert packages_hash(project, requirements) == before
    project.write(included, "two")
    assert packages_hash(project, requirements) != before


def test_a_file_that_includes_nothing_keeps_the_hash_that_stored_runs_have(project):
    text = "--index-url https://example.com/simple\nlists==1.0\nours @ https://example.com/ours.whl\n# -r base.txt\n"
    own = hashlib.sha256(text.encode()).hexdigest()
    assert packages_hash(project, text) == hashlib.sha256(own.encode()).hexdigest()[:24]
