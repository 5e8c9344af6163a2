"""What all tests share: the browser fixtures, and the `--full` option for long sweeps."""

import pytest

pytest_plugins = ["tensorweb.host.pytest_plugin"]


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long sweeps")
    parser.addoption("--case", default="", help="run only the table's cases with this in the name")
    parser.addoption("--ops", default="*", help="the OpInfo operations to run, as in sum,linalg.*")
    parser.addoption("--samples", type=int, help="how many OpInfo samples to run for each")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: a long sweep, which runs only with --full")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("a long sweep: pass --full")


@pytest.fixture(scope="session")
def full(pytestconfig):
    """Whether --full was given, for a test that has a short and a long form."""
    return pytestconfig.getoption("--full")
