"""Drives headless Chromium through its DevTools pipe, which needs no port and no library."""
import base64
import fcntl
import json
import os
import select
import subprocess
import time

from harness import TIME_LIMIT_S, kill_group, start

KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowDown": 40}


class Browser:
    def __init__(self, profile):
        their_input, self.requests = os.pipe()
        self.replies, their_output = os.pipe()
        # Chromium expects the pipes as descriptors 3 and 4; these copies are out of the way.
        passed = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_input, their_output)]
        self.process = start(
            ["bash", "-c", f'exec "$@" 3<&{passed[0]} 4>&{passed[1]}', "-", "chromium",
             "--headless",
             "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
             "--disable-background-networking",
             "--disable-component-update",
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
             "--no-first-run",
             "--window-size=1280,900", "--remote-debugging-pipe", f"--user-data-dir={profile}",
             "about:blank"],
            pass_fds=passed, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for end in (their_input, their_output, *passed):
            os.close(end)
        self.unread, self.events, self.last_id, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        kill_group(self.process)
        os.close(self.requests)
        os.close(self.replies)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.replies], [], [], TIME_LIMIT_S)[0], "no answer"
            more = os.read(self.replies, 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": params} | self.session
        os.write(self.requests, json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.wait_until("!document.body.ariaBusy")

    def open(self, address):
        self.load("Page.navigate", url="about:blank")
        self.load("Page.navigate", url=address if isinstance(address, str) else address.as_uri())

    def wait_until(self, expression):
        deadline = time.monotonic() + 45
        while not self.evaluate(expression):
            assert time.monotonic() < deadline, (expression, self.texts("body"))
            assert not self.seen("Runtime.exceptionThrown")
            time.sleep(0.02)

    def set_window(self, width, theme):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": theme}])

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def point_in(self, selector, across=0.5, down=0.5):
        return self.evaluate(f"""(async element => {{
            element.scrollIntoView({{block: "center"}});
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            const box = element.getBoundingClientRect();
            return [box.x + box.width * {across}, box.y + box.height * {down}];
        }})(document.querySelector({selector!r}))""")

    def drag(self, start, end):
        for kind, (x, y) in [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]:
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def click(self, selector, across=0.5, down=0.5):
        point = self.point_in(selector, across, down)
        self.drag(point, point)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key,
                      windowsVirtualKeyCode=KEY_CODES.get(key, 0))

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def complaints(self):
        """Console messages, exceptions, and requests for anything but the page."""
        requests = [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")]
        return [*self.seen("Runtime.consoleAPICalled"), *self.seen("Runtime.exceptionThrown"),
                *self.seen("Log.entryAdded"),
                *(url for url in requests[1:] if not url.startswith("data:"))]
