import gc
import os
from pathlib import Path

import mysql_server
import operators
import postgres_server
import pytest
import s3_server
import trino_cluster
from desk import NEW, Desk
from governed import Shop
from inbox import Inbox
from snowflake_account import MAIL, Warehouse, opened
from support import Project, missing
from transformed import Transformed
from trino_vault import Vault

# The parsers make millions of objects, and at the default the collector walks them over and over.
gc.set_threshold(100_000)


def pytest_addoption(parser):
    parser.addoption("--every-version", action="store_true", help="run every PostgreSQL test on the newest version too")
    parser.addoption("--slow", action="store_true", help="run only the tests that are left out otherwise")
    parser.addoption("--kills", type=int, default=5, help="how many times to kill each job")
    parser.addoption("--damages", type=int, default=40, help="how many damaged files of each kind to try")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        is_rerun = hasattr(item, "callspec") and item.callspec.params.get("postgres_programs") == "newest"
        if is_rerun and config.getoption("every_version"):
            return True
        if is_rerun and not item.get_closest_marker("every_version"):
            return False
        return bool(is_rerun or item.get_closest_marker("slow")) == config.getoption("slow")

    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", autouse=True)
def cache_root(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    os.environ["TESTS_CACHE"] = str(own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session", params=["installed", "newest"])
def postgres_programs(request):
    """Puts each version's programs first on PATH in turn."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "newest":
            folder = os.environ.get("NEWEST_POSTGRES") or missing("NEWEST_POSTGRES, the folder of its programs,")
            patch.setenv("PATH", folder, prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def postgres(postgres_programs):
    with postgres_server.running() as server:
        yield server


@pytest.fixture(scope="session")
def server_for_roles(postgres_programs):
    """Roles are server-wide, so the tests that name them have a server that is emptied after each."""
    with postgres_server.running("-c log_statement=all") as server:
        yield server


@pytest.fixture(scope="session")
def server_with_passwords():
    with postgres_server.running(files={"pg_hba.conf": operators.HBA}) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with mysql_server.running("mariadb") as server:
        yield server


@pytest.fixture(scope="session")
def oracle_mysql():
    with mysql_server.running("mysql") as server:
        yield server


@pytest.fixture(params=["mariadb", pytest.param("oracle_mysql", marks=pytest.mark.slow)])
def mysql(request):
    """Each server in turn. Accounts and the key are server-wide, so they go after each test."""
    server = request.getfixturevalue(request.param)
    yield server
    server.empty()


@pytest.fixture(scope="session")
def trino(tmp_path_factory):
    """It is slow to start. A new folder in TRINO_CLUSTER keeps one between runs, for as long as the shell lives."""
    own, is_worker = tmp_path_factory.getbasetemp(), "PYTEST_XDIST_WORKER" in os.environ
    if kept := os.environ.get("TRINO_CLUSTER"):
        return trino_cluster.shared(Path(kept), os.getppid())
    return trino_cluster.shared(*((own.parent / "trino", os.getppid()) if is_worker else (own / "trino", os.getpid())))


@pytest.fixture(scope="session")
def trino_key(trino, tmp_path_factory):
    """The policy's `key_table`: the tests' key, stored in the cluster's PostgreSQL as the docs say to."""
    project = Project(tmp_path_factory.mktemp("key"))
    project.policy()
    project.run("key", "init", trino.postgres)
    return "pg.bokashi.key"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server.running(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def vault(project, trino, trino_key):
    with Vault.opened(project, trino, trino_key) as opened_vault:
        yield opened_vault


@pytest.fixture
def shop(project, server_for_roles):
    yield Shop(project, server_for_roles)
    server_for_roles.empty()


@pytest.fixture
def mart(project, server_for_roles):
    yield Transformed(project, server_for_roles)
    server_for_roles.empty()


@pytest.fixture
def inbox(shop):
    return Inbox(shop)


@pytest.fixture
def staffed(project, server_with_passwords):
    """An inbox whose people sign in with passwords."""
    yield operators.staffed(Inbox(Shop(project, server_with_passwords)))
    server_with_passwords.empty()


@pytest.fixture
def warehouse(project, request):
    """Enterprise edition, unless the test is marked `standard`."""
    edition = "standard" if request.node.get_closest_marker("standard") else "enterprise"
    with opened(project, edition, needs_stand_in=request.node.get_closest_marker("stand_in")) as account:
        yield Warehouse(project, account, edition)


@pytest.fixture
def desk(warehouse):
    yield Desk(warehouse)
    assert not warehouse.server or not [it for it in warehouse.server.history if MAIL in it or NEW in it]
