"""What the linters do not hold the source to."""

import ast
import subprocess
import sys
from collections import Counter

from projects import CHECKOUT

SOURCES = [*CHECKOUT.glob("harness/**/*.py"), *CHECKOUT.glob("fixtures/**/*.py")]


def test_each_class_name_means_one_thing():
    trees = [ast.parse(file.read_text()) for file in {file.resolve() for file in SOURCES} if "cases" not in file.parts]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    del names["TritonPythonModel"]  # the name that Triton looks for
    assert len(names) > 100 and [name for name, count in names.items() if count > 1] == []


def test_a_type_checker_knows_the_public_names_and_refuses_a_typo(tmp_path, slow):
    source = (
        "from tritoncheck import Echo, Ecoh, Triton\ndef test_it(triton: Triton) -> None:\n    triton.srve(Echo())\n"
    )
    (tmp_path / "case.py").write_text(source)
    command = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={CHECKOUT}/.mypy_cache/user", "case.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert '"Ecoh"' in said and 'maybe "serve"' in said and "Found 2 errors" in said


def test_the_plugin_loads_nothing_heavy_in_other_projects():
    script = "import sys, tritoncheck.pytest_plugin; print(*{'pydantic', 'click', 'psutil'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
