"""The entry point of the pytest plugin, which docs/testing.md describes."""

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # The fixtures extend pytest-playwright's, so they must be registered after every entry point.
    if config.pluginmanager.has_plugin("playwright"):
        config.pluginmanager.import_plugin("tensorweb.host.fixtures")
