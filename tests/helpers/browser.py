"""Real Chromium for the tests of the pages. Import `chromium` and `page` into a test module."""

import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

VIEWPORT = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs `chromium` on the PATH")
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-software-rasterizer", "--disable-quic"]
        with closing(playwright.chromium.launch(executable_path=program, args=arguments)) as browser:
            yield browser


@contextmanager
def open_tab(chromium):
    """Yields a tab, and a list of its script errors and of its breaches of the content policy."""
    context, faults = chromium.new_context(viewport=VIEWPORT), []
    context.on("weberror", lambda fault: faults.append(fault.error.stack))
    context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    with closing(context):
        yield context.new_page(), faults


@pytest.fixture
def page(chromium):
    with open_tab(chromium) as (page, faults):
        # A page without a content policy, such as a report, must not leave loopback either.
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
    assert not faults
