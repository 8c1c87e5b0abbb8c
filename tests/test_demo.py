"""The demo page in a real browser. It is skipped without one, unless REQUIRE_BROWSER is set."""

import importlib.util
import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from tests.checks import ROOT

BROWSER = shutil.which("chromium")
READY = BROWSER and all(map(importlib.util.find_spec, ("gradio", "playwright")))
pytestmark = pytest.mark.skipif(
    not READY and "REQUIRE_BROWSER" not in os.environ, reason="needs the dev extra and Chromium"
)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [sys.executable, "-m", "lenet_jax", "demo", "--no-browser", "--port", str(port)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(f"http://127.0.0.1:{port}" in line for line in server.stdout)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_drawing_and_uploading(address, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--enable-unsafe-swiftshader",
        ]
        browser = playwright.chromium.launch(executable_path=BROWSER, args=quiet)
        page, outside = browser.new_page(viewport={"width": 1300, "height": 1000}), []
        local = (address, "blob:", "data:")
        page.route(
            lambda url: not url.startswith(local),
            lambda r: (outside.append(r.request.url), r.abort()),
        )
        page.goto(address)
        reading, button = (
            page.locator("#reading textarea, #reading input"),
            page.get_by_text("Read the drawing"),
        )
        canvas = page.locator("#canvas canvas").first
        expect(canvas).to_be_visible()

        button.click()
        expect(reading).to_have_value("no digit found")

        box = canvas.bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.move(x - 35, y - 50)
        page.mouse.down()
        for point in ((x + 35, y - 50), (x - 10, y + 55)):
            page.mouse.move(*point, steps=8)
        page.mouse.up()
        button.click()
        expect(reading).to_have_value("7")

        page.locator("#photo input[type=file]").set_input_files(ROOT / "docs/row.jpg")
        expect(reading).to_have_value("0471 9258")
        expect(page.locator("#stages img")).to_be_visible()
        page.screenshot(path=tmp_path / "page.png", full_page=True)

        (tmp_path / "notes.png").write_text("junk")
        page.locator("#photo").get_by_label("Clear").click()
        page.locator("#photo input[type=file]").set_input_files(tmp_path / "notes.png")
        expect(reading).to_have_value(re.compile("^not a picture"))
        assert not outside
