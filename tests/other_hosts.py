"""Sessions in Node and in the system's Firefox, neither of which Playwright can drive.

The program is started on a script that posts each reply here, and gets the next call in return.
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tensorweb.host.server import ISOLATION_HEADERS
from tensorweb.host.session import PAGE_FOLDER, PageCrashed, Session

POLLING_SCRIPT = """
import * as driver from "./driver.js";
for (let reply = {}; ; ) {
  const response = await fetch("%s", { method: "POST", body: JSON.stringify(reply) });
  const [name, argument] = await response.json();
  reply = await driver[name](argument).then((value) => ({ value }), (e) => ({ error: `${e}` }));
}
"""
SILENT_SECONDS = 900

FIREFOX_PREFERENCES = {
    "webgl.force-enabled": True,  # Mesa's software renderer is on the block list
    "dom.max_script_run_time": 0,
    "network.http.response.timeout": 0,
    "browser.aboutwelcome.enabled": False,
    "browser.preonboarding.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.dns.disabled": True,  # its own services stay offline; the tests use 127.0.0.1
}


class Exchange(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.replies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if call := self.server.calls.get():
            self.send_response(200)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.end_headers()
            self.wfile.write(json.dumps(call).encode())

    def log_message(self, *_):
        pass


class PolledSession(Session):
    """A subclass names the `programs` that it needs, and gives the `command` that starts it."""

    def __init__(self, folder, isolated=False):
        if not all(map(shutil.which, self.programs)):
            pytest.skip(f"needs {' and '.join(self.programs)}")
        super().__init__(ISOLATION_HEADERS if isolated else {})
        self.exchange = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        self.exchange.calls, self.exchange.replies = queue.Queue(), queue.Queue()
        threading.Thread(target=self.exchange.serve_forever, daemon=True).start()
        script = POLLING_SCRIPT % f"http://127.0.0.1:{self.exchange.server_port}/"
        self.serve(script.encode(), "poll.js")
        self.process = subprocess.Popen(self.command(folder), start_new_session=True)
        self._reply()
        self._start()

    def _reply(self):
        for _ in range(SILENT_SECONDS):
            with suppress(queue.Empty):
                reply = self.exchange.replies.get(timeout=1)
                if "error" not in reply:
                    return reply.get("value")
                self._crash(reply["error"])
            if self.process.poll() is not None:
                break
        self._crash("it ended or fell silent")

    def _crash(self, reason):
        self.close()
        raise PageCrashed(f"{self.programs[0]} stopped working: {reason}")

    def _drive(self, name, argument):
        self.exchange.calls.put([name, argument])
        return self._reply()

    def close(self):
        if self.alive:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait()
            self.exchange.calls.put(None)
            self.exchange.shutdown()
            self.exchange.server_close()
            super().close()


class Node(PolledSession):
    programs = ("node",)

    def command(self, folder):
        shutil.copy(PAGE_FOLDER / "driver.js", folder)
        for name, content in self._server.routes.items():
            if isinstance(content, bytes):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        return ["node", folder / "poll.js"]


class Firefox(PolledSession):
    """Under Xvfb, where Mesa gives it WebGL."""

    programs = ("firefox-esr", "xvfb-run")

    def command(self, folder):
        lines = (f"user_pref({json.dumps(pair)[1:-1]});" for pair in FIREFOX_PREFERENCES.items())
        (folder / "user.js").write_text("\n".join(lines))
        url = self.serve(b'<!doctype html><script type="module" src="poll.js"></script>', "a.html")
        return [
            "xvfb-run",
            "--auto-servernum",
            "firefox-esr",
            "--no-remote",
            "--profile",
            folder,
            url,
        ]
