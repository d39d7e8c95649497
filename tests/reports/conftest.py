import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def page():
    """A page that fails the test on any network request, script error or dialog."""
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        )
        problems = []
        page.on("request", lambda r: r.url.startswith("file:") or problems.append(r.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        yield page
    assert problems == []
