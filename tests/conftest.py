"""Fixtures that all tests share. All of their data is generated."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import settings

from shelfcast.cli import main
from shelfcast.synthetic.input_files import RETAILER_SETTINGS_FILENAME, generate_retailer_files

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=35, database=None)
settings.load_profile("quick")

DISABLED_CHROMIUM_FEATURES = (
    # Disabling these halves the cost of opening a window.
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "RenderDocument",
    "SpareRendererForSitePerProcess",
    # Playwright disables these. They are repeated because this list replaces Playwright's.
    "AimEnabled",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
)


@pytest.fixture
def rng():
    """A random generator with a fixed seed."""
    return np.random.default_rng(7)


@pytest.fixture(scope="module")
def short_calibration():
    """Shorten the policy calibration of a module's tests to 8 simulation runs."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(
            "shelfcast.inventory.simulation.policy_calibration.MAX_CALIBRATION_RUNS", 8
        )
        yield


@pytest.fixture
def run_command(capsys):
    """A function that runs a command line in this process, and returns its captured output.

    It asserts that the exit code is `expected_exit_code`.
    """

    def run_main(*arguments, expected_exit_code=0):
        exit_code = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert exit_code == expected_exit_code, output.err
        return output

    return run_main


@pytest.fixture(scope="session")
def retailer_settings_path(tmp_path_factory):
    """The path of the settings file of a generated retailer, with 6 stores and 200 days."""
    directory = tmp_path_factory.mktemp("chain")
    for name, content in generate_retailer_files(seed=1, store_count=6, day_count=200).items():
        (directory / name).write_bytes(content)
    return directory / RETAILER_SETTINGS_FILENAME


@pytest.fixture(scope="session")
def browser():
    """The system's Chromium. Without one, a test is skipped, or fails if `CI` is set."""
    from playwright.sync_api import sync_playwright

    executable_path = shutil.which("chromium") or shutil.which("google-chrome")
    if executable_path is None:
        if os.environ.get("CI"):
            pytest.fail("Chromium is not installed")
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", f"--disable-features={','.join(DISABLED_CHROMIUM_FEATURES)}"]
        yield playwright.chromium.launch(executable_path=executable_path, args=flags)


@pytest.fixture
def open_report(browser):
    """A context manager that opens the report at `path` offline, and yields its page.

    On exit, it asserts that there was no console error, exception, dialog or HTTP request.
    """

    @contextmanager
    def open_page(path, width=1280):
        browser_context = browser.new_context(
            offline=True, viewport={"width": width, "height": 900}
        )
        page = browser_context.new_page()
        errors = []

        def record_console_error(message):
            if message.type == "error":
                errors.append(message.text)

        def record_dialog(dialog):
            errors.append(dialog.message)
            dialog.dismiss()

        def record_http_request(request):
            if request.url.startswith("http"):
                errors.append(request.url)

        page.on("console", record_console_error)
        page.on("pageerror", errors.append)
        page.on("dialog", record_dialog)
        page.on("request", record_http_request)
        page.goto(path.as_uri())
        yield page
        browser_context.close()
        assert not errors

    return open_page
