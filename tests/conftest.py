import shutil
import tempfile
from pathlib import Path

import pytest
from projects import Project

from tritoncheck.support import privacy


@pytest.fixture
def project(tmp_path):
    scratch = Path(tempfile.mkdtemp(dir="/tmp", prefix="t"))  # short, as sockets need
    scratch.chmod(0o755)
    yield Project(tmp_path, scratch)
    shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture(autouse=True)
def _no_samples_to_protect():
    privacy.reset()
