"""Runs the case table outside a plain Chromium page: its core file, or with --full all of it."""

import pytest

import tensorweb as tw
from tensorweb.host.browser import BrowserPage
from tests.other_hosts import Firefox, Node
from tests.test_cases import FILES, check_file

ALL = ["cpu", "wasm", "webgl"]

# For each host: how it differs from a plain page, and its devices.
HOSTS = {
    "node": (Node, {}, ["cpu", "wasm"]),
    "firefox": (Firefox, {}, ALL),
    "isolated_firefox": (Firefox, {"isolated": True}, ALL),
    "strict_csp": (BrowserPage, {"strict_csp": True}, ALL),
    "worker": (BrowserPage, {"worker": True}, ALL),
    "isolated_strict_worker": (
        BrowserPage,
        {"worker": True, "isolated": True, "strict_csp": True},
        ALL,
    ),
}


@pytest.fixture(scope="module", params=HOSTS)
def host(request, tmp_path_factory):
    kind, options, devices = HOSTS[request.param]
    in_chromium = kind is BrowserPage
    place = request.getfixturevalue("chromium") if in_chromium else tmp_path_factory.mktemp("host")
    with kind(place, **options) as session:
        yield session, options, devices


def test_info_says_what_is_off_and_why(host):
    session, options, devices = host

    async def ask():
        return tw.available_devices(), tw.info(), await tw.start_threads(2)

    available, info, threads = session(ask)
    assert available == devices
    assert all(info[name]["reason"] for name in ALL if name not in devices)
    assert threads == (2 if options.get("isolated") else 1)


@pytest.mark.parametrize(
    "file", [pytest.param(file, marks=[] if file == "core" else pytest.mark.full) for file in FILES]
)
def test_cases(host, file, pytestconfig):
    session, _, devices = host
    for device in devices[1:]:
        check_file(session, file, device, pytestconfig.getoption("--case"))


def test_a_product_large_enough_for_threads(host):
    session, _, devices = host

    def total(device):
        square = tw.ones(256, 256, device=device)
        return (square @ square).sum().item()

    assert [session(total, device) for device in devices] == [256**3] * len(devices)
