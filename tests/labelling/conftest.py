import csv
import os
import re
import shutil
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import httpx
import pytest
from playwright.sync_api import expect

from efl_fairseq import child_process
from efl_fairseq.cli.label import open_session
from efl_fairseq.cli.main import build_parser
from efl_fairseq.labelling.loop import Loop
from efl_fairseq.serving.listening import LOOPBACK, listen, quiet_server, url_of
from tests.tiny import WORDS, tickets

ROWS = tickets(12)
TEXTS = [row.text for row in ROWS]
# The header is row 1 of a sheet.
TRUTH = {row.row + 1: row.label for row in ROWS}
IDS = {name: id for id, name in enumerate(WORDS, 1)}
DESCRIBED = [f"--describe={name}={words}" for name, words in WORDS.items()]
PAIR = "--text-column=premise", "--pair-column=hypothesis"

expect.set_options(timeout=15_000)
RANGE = re.compile(r"\d+ to \d+%")


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


@dataclass
class Running:
    """The server of `efl label`, in a thread. `url` is the address that the command prints."""

    url: str
    client: httpx.Client
    loop: Loop
    stack: ExitStack

    def get(self, path, **query):
        reply = self.client.get(f"/api/{path}", params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def post(self, path, **body):
        reply = self.client.post(f"/api/{path}", json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def answer(self, row, *classes, source="suggested"):
        return self.post("answers", row=row, classes=classes, source=source)

    def teach(self, rows, source="blind"):
        for row in rows:
            self.answer(row, IDS[TRUTH[row]], source=source)

    def suggested(self, row):
        return self.until(lambda card: card["suggestion"], f"rows/{row}")["suggestion"]["classes"]

    def until(self, check, path="progress"):
        deadline = time.monotonic() + 60
        while not check(reply := self.get(path)):
            assert time.monotonic() < deadline and not self.loop._failure, reply
            time.sleep(0.02)
        return reply

    def settle(self):
        """Waits until the model has read every text and taken in every answer."""
        loop, state = self.loop, self.loop.project.state
        size = len(loop.turns.training(state)) + len(loop.turns.pool(state))
        self.until(lambda _: loop.fit and loop.fit.state is state and loop.fit.size == size)
        return self.until(lambda progress: progress["model"]["status"] == "idle")

    def stored(self):
        state = self.loop.project.state
        return {row: state.names(classes) for row, classes in state.labelled.items()}

    def classes(self):
        return {item.name: item.description for item in self.loop.project.state.classes.values()}

    def train(self, recipe="fast"):
        self.post("finish/train", recipe=recipe)
        job = self.until(lambda now: now["job"]["stage"] not in ("training", "scoring"))["job"]
        assert job["stage"] == "review", job

    def write(self, **rule):
        self.post("finish/write", **rule)
        progress = self.until(lambda now: not now["job"] or now["job"]["stage"] != "writing")
        assert progress["job"] is None, progress["job"]
        return progress["files"]

    def stop(self):
        self.stack.close()


@pytest.fixture
def sheet(tmp_path):
    def write(rows=TEXTS, header=("id", "text"), name="inbox.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            cells = ([row] if isinstance(row, str) else row for row in rows)
            csv.writer(file).writerows([header, *([n, *row] for n, row in enumerate(cells, 101))])
        return tmp_path / name

    return write


@pytest.fixture
def label(tmp_path, embedders):
    with ExitStack() as servers:

        def start(data, *flags, port=0):
            words = ["label", data, "-o", tmp_path / "inbox.efl", "--embedder=mpnet.base", *flags]
            args = build_parser().parse_args(list(map(str, words)))
            stack = servers.enter_context(ExitStack())
            session = stack.enter_context(open_session(args))
            server, listener = (
                quiet_server(session.app),
                stack.enter_context(listen(LOOPBACK, port)),
            )
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            base, token = url_of(listener), {"token": session.token}
            client = httpx.Client(base_url=base, timeout=60, trust_env=False)
            # httpx would replace these by a request's own.
            client.event_hooks["request"] = [partial(_add_query, token)]
            url = f"{base}/?token={session.token}"
            return Running(url, stack.enter_context(client), session.loop, stack)

        yield start


def _add_query(query, request):
    request.url = request.url.copy_merge_params(query)


@pytest.fixture
def server(label, sheet):
    running = label(sheet(), *DESCRIBED)
    running.settle()
    return running


@pytest.fixture
def in_process(monkeypatch):
    """Finish trains in a thread, which saves starting an interpreter."""
    monkeypatch.setattr(
        child_process, "call_apart", lambda call, on_progress, stop: call(on_progress)
    )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Tab:
    """A page of Playwright's, and what a person does on it."""

    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def row(self):
        """Waits until the text has been on show for long enough to be answered."""
        self.page.wait_for_selector("#card:not([aria-busy])")
        return int(self.page.inner_text("#row").removeprefix("Row "))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text, delay=0):
        self.page.keyboard.type(text, delay=delay)

    def answer(self, *keys):
        row = self.row()
        self.page.evaluate("document.getElementById('saved').replaceChildren()")
        self.press(*keys)
        self.shows("#saved", f"Row {row} saved")
        return row

    def undo(self, what):
        self.row()
        self.press("Control+z")
        self.shows("#saved", f"Undid {what}")

    def open(self, key, dialog):
        self.press(key)
        expect(self[dialog]).to_be_visible()

    def shows(self, selector, text):
        expect(self[selector]).to_contain_text(text)

    def click_twice(self, selector):
        """As two clicks that the browser does not take for a double one."""
        box = self[selector].first.bounding_box()
        for _ in range(2):
            self.page.mouse.click(box["x"] + 20, box["y"] + 10)
            self.page.wait_for_timeout(150)

    def ticks(self):
        return [box.is_checked() for box in self["#choices [role=checkbox]"].all()]

    def finish(self):
        self.open("f", "#finish")
        self["#finish-start"].click()
        expect(self["#finish-write"]).to_be_enabled()
        expect(self["#review-blank"]).to_be_visible()

    def write(self):
        self["#finish-write"].click()
        expect(self["#finish-outcome"]).to_be_visible()
        expect(self["#finish-outcome"]).to_have_text("Finished.")
        with self.page.expect_download() as download:
            self["#download a"].click()
        return read(download.value.path())


@pytest.fixture
def visit(browser, in_process):
    """Opens a tab. No test may raise a script error or ask another address."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 800}), []
    context.set_default_timeout(15_000)

    def open_tab(url):
        page, origin = context.new_page(), url.partition("?")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith(origin) or faults.append(asked.url))
        page.goto(url)
        page.wait_for_selector("#text span, #done:not([hidden])")
        return Tab(page)

    yield open_tab
    context.close()
    assert faults == []


def key_for(row):
    return str(IDS[TRUTH[row]])
