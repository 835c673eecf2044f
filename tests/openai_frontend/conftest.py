import pytest
from openai_frontend.install import make_install


@pytest.fixture(scope="session")
def with_frontend(tmp_path_factory, slow):
    return make_install(tmp_path_factory.mktemp("frontend"))
