"""A real browser: Debian's Chromium, with no screen."""

import contextlib
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

_QUIET = ("disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update")


@contextlib.contextmanager
def browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = [
        "headless",
        "window-size=1400,900",
        f"user-data-dir={profile}",
        *_QUIET,
        *["no-sandbox"] * (not os.geteuid()),
    ]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, Service(shutil.which("chromedriver"))) as driver:
        driver.implicitly_wait(120)
        yield driver
