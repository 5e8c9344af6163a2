"""docs/api.md tells the truth. If not, run `python -m tools.write_api_reference`.

Only names are compared, so a reworded docstring or another PyTorch release fails nothing.
"""

import re

from tools.write_api_reference import (
    NAMESPACES,
    OWN_NAMES,
    PAGE,
    counterpart,
    host_operations,
    is_offered,
)

TEXT = PAGE.read_text("utf-8")


def test_own_names_are_listed_and_exist():
    listed = re.findall(r"^\| `(?:await )?tw\.([\w.]+)", TEXT, re.M)
    assert listed == " ".join(OWN_NAMES.values()).split()
    assert all(callable(counterpart(f"tw.{name}")) for name in listed)


def test_what_is_called_missing_is_missing():
    rows = re.findall(r"^\| `(torch[\w.]*)` \| \d+ of \d+ \| `?([\w ]*)", TEXT, re.M)
    assert [namespace for namespace, _ in rows] == NAMESPACES.split()
    for namespace, missing in rows:
        assert not [name for name in missing.split() if is_offered(namespace, name)]


def test_trips_through_the_host_are_listed():
    rows = re.findall(r"^\| `tensorweb\.(\w+)` \| (.*) \|$", TEXT, re.M)
    assert {home: re.findall("`(.+?)`", names) for home, names in rows} == host_operations()
