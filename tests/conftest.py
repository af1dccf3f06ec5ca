import postgres_server
import pytest
from support import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def postgres():
    with postgres_server.running() as server:
        yield server
