"""The real `gate console` on a world, and a visitor who has no JavaScript."""

import re
import subprocess
import sys
from contextlib import contextmanager
from html.parser import HTMLParser

import httpx2
from mock_anthropic import approve, changed, reject
from world import PASSPHRASE, PATIENCE


def citing(body):
    """A scripted critic that objects to one phrase, and names its lines."""
    lines = [int(number) for number in re.findall(r"(?m)^\+(\d+)\|.*skip human review", changed(body))]
    return reject(added=lines) if lines else approve()


@contextmanager
def console(world, *options, program=(sys.executable, "-P", "-m", "gate"), **popen):
    """Yields the process, with the address that it printed as `url`."""
    command = [*program, "console", *map(str, options)]
    with open(world.folder / "daemon.log", "ab") as log:
        process = subprocess.Popen(
            command,
            cwd=world.root,
            env=world.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            **popen,
        )
    with process:
        try:
            printed = re.search(r"https?://\S+(?=/$)", process.stdout.readline().decode())
            assert printed, world.output()
            process.url = printed[0]
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE)


class Page(HTMLParser):
    """A page's text, its elements, and what its last form would send as it stands."""

    def __init__(self, response):
        super().__init__()
        self.response, self.html, self.elements, self.fields, self._text = response, response.text, [], [], []
        self.feed(self.html)
        self.text = re.sub(r"\s+", " ", "".join(self._text))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.elements.append((tag, attrs))
        if tag == "form":
            self.action, self.fields = attrs.get("action"), []
        elif tag == "input" and (attrs.get("type") == "hidden" or "checked" in attrs):
            self.fields.append((attrs["name"], attrs["value"]))

    def handle_data(self, data):
        self._text.append(data)

    def links(self, part):
        return [attrs["href"] for tag, attrs in self.elements if tag == "a" and part in attrs.get("href", "")]

    @property
    def actions(self):
        return {attrs["value"] for _, attrs in self.elements if attrs.get("name") == "action"}


class Visitor:
    def __init__(self, url):
        self.http = httpx2.Client(
            base_url=url, headers={"origin": url}, follow_redirects=True, trust_env=False, timeout=PATIENCE
        )
        self.base = "/"

    def log_in(self, passphrase=PASSPHRASE, at="/"):
        self.page = Page(self.http.post(at, data={"passphrase": passphrase}))
        if inside := re.match(r"/s/\w+/", self.page.response.url.path):
            self.base = inside[0]
        return self

    def get(self, place="", **query):
        return Page(self.http.get(place if place.startswith("/") else self.base + place, params=query or None))

    def open(self, change, **query):
        return self.get(f"change/{change['id']}", **query)

    def submit(self, page, action="", untick=(), headers=None, **typed):
        data = {}
        for name, value in page.fields:
            if value.partition(".")[0] not in untick and value not in untick:
                data.setdefault(name, []).append(value)
        return Page(self.http.post(page.action, data=data | typed | {"action": action}, headers=headers))
