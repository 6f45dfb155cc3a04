"""Opening a page in headless Chromium, at a laptop's size."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

LAPTOP = {"width": 1366, "height": 768}


def _is_own(request, page):
    """Whether a request is for the page's own file, its loopback origin, or bytes that it holds."""
    request, page = urlsplit(request), urlsplit(page)
    if request.scheme in ("data", "blob"):
        return True
    if page.scheme == "file":
        return request[:3] == page[:3]
    return request[:2] == page[:2] and page.hostname in ("127.0.0.1", "::1", "localhost")


@contextmanager
def opened(url):
    """Yield the loaded `Page`. Errors on its console, and requests that leave it, fail the test."""
    chromium, faults = shutil.which("chromium"), []
    if chromium is None:
        pytest.skip("there is no `chromium` on PATH; Debian's package has that name")

    def vet(route):
        if _is_own(route.request.url, url):
            route.continue_()
        else:
            faults.append(f"a request to {route.request.url}")
            route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport=LAPTOP)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.route("**/*", vet)
        page.goto(url)
        try:
            yield page
        finally:
            seen = list(faults)
            browser.close()
            assert not seen, seen
