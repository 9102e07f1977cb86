"""Pages are opened in headless Chromium, or in the program that REPORT_BROWSER names."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

AXE = Path(__file__).parents[3] / ".tools/page/node_modules/axe-core/axe.min.js"
# These save CPU time, since the pages are small and each is open only for a moment.
THRIFTY = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--single-process",
    "--js-flags=--jitless",
)
WIDE = {"width": 1100, "height": 600}


@pytest.fixture(scope="module")
def tab():
    """Playwright runs an event loop, so it must stop before any other module's tests start one."""
    name = os.environ.get("REPORT_BROWSER")
    if not (program := shutil.which(name or "chromium")):
        (pytest.fail if name else pytest.skip)(f"needs {name or 'chromium'}")
    with sync_playwright() as playwright:
        if "firefox" in program:
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        else:
            flags = ["--host-resolver-rules=MAP * ~NOTFOUND", *THRIFTY]
            browser = playwright.chromium.launch(executable_path=program, args=flags)
        yield browser.new_page(viewport=WIDE)
        browser.close()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def visit(tab, file):
    """Opens a page. Any error, dialog or request for something else fails the test."""
    events, opened = [], set()
    listeners = {
        kind: lambda event: events.append(event)
        for kind in ("pageerror", "console", "dialog", "request")
    }
    for kind, listener in listeners.items():
        tab.on(kind, listener)

    def open_page(path=file, address=""):
        opened.add(path.as_uri())
        if tab.url.startswith(path.as_uri()):  # Otherwise it would not be loaded afresh.
            tab.goto("about:blank")
        tab.goto(path.as_uri() + address)
        return tab

    yield open_page
    for kind, listener in listeners.items():
        tab.remove_listener(kind, listener)
    if tab.viewport_size != WIDE:
        tab.set_viewport_size(WIDE)
    assert [e for e in events if getattr(e, "url", "").partition("#")[0] not in opened] == []


@pytest.fixture
def report(ask, file, visit):
    def run(command, objects, *options, **settings):
        ask(command, objects, "--report", file, *options, **settings)
        return visit()

    return run


@pytest.fixture
def violations():
    """What axe-core finds wrong with the page as it stands."""
    if not AXE.exists():
        pytest.skip("needs axe-core, which `make lint-page` installs")

    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(f"() => {{ {AXE.read_text()} }}")
        return page.evaluate(
            """async () => (await axe.run({resultTypes: ["violations"]})).violations
                .map(({id, nodes}) => [id, nodes[0].html, nodes[0].failureSummary])"""
        )

    return check
