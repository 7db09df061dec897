"""Chromium and Firefox, for the tests that open the report. `scripts/browsers.sh` installs them."""

import base64
import os
import shutil
import warnings
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PAPERS = {"A4": (21.0, 29.7), "Letter": (21.59, 27.94), "landscape": (29.7, 21.0)}  # centimetres


def program(*names):
    path = next(filter(None, map(shutil.which, filter(None, names))), None)
    return path or pytest.skip(f"no {names[-1]}: run scripts/browsers.sh")


@contextmanager
def chromium():
    path = program(os.environ.get("CHROMIUM"), "chromium-browser", "google-chrome", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def downloaded(page, button, path):
    with page.expect_download() as waiting:
        page.click(button)
    waiting.value.save_as(path)
    return path


class Chromium:
    """A tab, with the few things that the tests ask of both browsers."""

    def __init__(self, page):
        self.page = page

    @classmethod
    @contextmanager
    def started(cls, folder):
        with chromium() as browser:
            yield cls(browser.new_page())

    def open(self, path):
        self.page.goto(path.as_uri())

    def value(self, expression):
        return self.page.evaluate(expression)

    def type(self, selector, text):
        self.page.fill(selector, text)

    def download(self, button, path):
        return downloaded(self.page, button, path)

    def print(self, width, height):
        return self.page.pdf(width=f"{width}cm", height=f"{height}cm")


class Firefox:
    """The same through Marionette, since Playwright drives only a Firefox of its own."""

    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    @classmethod
    @contextmanager
    def started(cls, folder):
        path = program(os.environ.get("FIREFOX"), "firefox-esr", "firefox")
        (downloads := folder / "downloads").mkdir()
        prefs = {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
        places = {"workspace": str(folder), "gecko_log": str(folder / "gecko.log")}
        # Marionette imports telnetlib, and leaves a socket unclosed each time that Firefox is not yet ready.
        with warnings.catch_warnings(action="ignore"):
            from marionette_driver.marionette import Marionette

            driver = Marionette(bin=path, port=0, headless=True, prefs=prefs, **places)
        try:
            driver.start_session()
            yield cls(driver, downloads)
        finally:
            driver.cleanup()

    def open(self, path):
        self.driver.navigate(path.as_uri())

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def type(self, selector, text):
        from marionette_driver.keys import Keys

        field = self.driver.find_element("css selector", selector)
        field.send_keys(Keys.CONTROL, "a")
        field.send_keys(text or Keys.BACK_SPACE)

    def download(self, button, path):
        from marionette_driver.wait import Wait

        def arrived(_):
            files = list(self.downloads.iterdir())  # an empty one and a .part, until it is whole
            return len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size and files[0]

        self.driver.find_element("css selector", button).click()
        return Wait(self.driver, timeout=60).until(arrived).replace(path)

    def print(self, width, height):
        page = {"page": {"width": width, "height": height}, "shrinkToFit": False}
        return base64.b64decode(self.driver._send_message("WebDriver:Print", page, key="value"))
