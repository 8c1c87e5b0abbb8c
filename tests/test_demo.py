"""The page, and its server. Missing browsers are skipped, unless REQUIRE_BROWSER is set."""

import importlib.util
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest

from lenet_jax.data.tables import listed_texts
from lenet_jax.demo.results import result_of
from lenet_jax.demo.server import application
from lenet_jax.reading.spelling import options_of
from tests.checks import ROOT
from tests.scenes import photo, printed, table_of

DRIVERS = {"chromium": "chromedriver", "firefox": "geckodriver"}


def test_other_sites_are_refused():
    client = application(options_of(None, None, None, None), "").test_client()
    assert client.get("/").status_code == 200
    assert client.get("/", headers={"Host": "other.example"}).status_code == 400
    assert client.post("/read", headers={"Origin": "http://other.example"}).status_code == 403
    assert client.post("/download/csv", json=[{"rows": 1}]).status_code == 400


def test_a_runs_class_names_do_not_run_together(quick):
    from dataclasses import replace

    names = tuple("zero one two three four five six seven eight nine".split())  # noqa: SIM905
    run = replace(quick, description=replace(quick.description, classes=names))
    picture = photo(printed("32"), np.random.default_rng(0))
    result = result_of(picture, options_of(run, None, None, None), False)
    assert result["grids"][0][0][0]["text"] == "three two"


def test_a_busy_port(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = cli("demo", "--port", taken.getsockname()[1], status=1).err
    assert re.fullmatch(r"error: port \d+ is in use: choose another with --port\n", error)


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [sys.executable, "-m", "lenet_jax", "demo", "--no-browser", "--port", str(port)]
    (tmp_path / "temporary").mkdir()
    env = os.environ | {
        "TMPDIR": str(tmp_path / "temporary"),
        "http_proxy": f"http://127.0.0.1:{port}",
    }
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            process.address = f"http://127.0.0.1:{port}"
            assert process.address in process.stdout.readline()
            yield process
        finally:
            process.terminate()


@pytest.fixture(params=DRIVERS)
def browser(request, tmp_path):
    driver = shutil.which(DRIVERS[request.param])
    if not (driver and importlib.util.find_spec("selenium")):
        leave = pytest.fail if "REQUIRE_BROWSER" in os.environ else pytest.skip
        leave(f"needs the dev extra and {DRIVERS[request.param]}")
    from selenium import webdriver

    if request.param == "chromium":
        options = webdriver.ChromeOptions()
        flags = ["headless", "disable-background-networking", "disable-component-update"]
        flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
            options.add_argument(f"--{flag}")
        options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
        started = webdriver.Chrome(options, webdriver.ChromeService(driver))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
        options.add_argument("-headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(tmp_path))
        started = webdriver.Firefox(options, webdriver.FirefoxService(driver))
    with started:
        started.set_window_size(1300, 1000)
        yield started


def test_the_page(server, browser, tmp_path):
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.support.ui import Select, WebDriverWait

    def find(selector):
        return browser.find_element("css selector", selector)

    def until(condition):
        WebDriverWait(browser, 60, 0.05).until(lambda _: condition())

    def shows(*texts):
        values = "return [...document.querySelectorAll('td input')].map((each) => each.value)"
        until(lambda: browser.execute_script(values) == list(texts))

    def draw_seven(x=0):
        pen = ActionChains(browser, 20).move_to_element_with_offset(find("#canvas"), x - 30, -45)
        pen.click_and_hold().move_by_offset(60, 0).move_by_offset(-38, 95).release().perform()

    def drop(*paths):
        find("#files").send_keys("\n".join(map(str, paths)))

    def downloaded(kind, name):
        find(f"#{kind}").click()
        path = tmp_path / f"{name}.{kind}"
        until(lambda: path.exists() and path.stat().st_size)
        return path

    browser.get(server.address)
    until(lambda: "shipped" in find("#about").text)
    draw_seven(), shows("7")
    find("#clear").click(), shows()
    draw_seven(), shows("7")
    draw_seven(85), shows("77")
    find("#undo").click(), shows("7")
    browser.execute_script("Object.assign(document.body.style, {width: '390px'})")
    assert find("#canvas").size["height"] > 170 and find("td").location["y"] < 560
    browser.execute_script("document.body.style.width = ''")

    rng = np.random.default_rng(0)
    photo(printed("-7.5"), rng).save(tmp_path / "second.pdf")
    (tmp_path / "notes.png").write_text("junk")
    drop(ROOT / "docs/row.jpg"), shows("0471 9258")
    drop(tmp_path / "second.pdf", ROOT / "docs/row.jpg"), shows("-7.5", "0471 9258")
    drop(tmp_path / "notes.png"), shows()
    until(lambda: find("#results").text.count("not a picture"))

    photo(table_of([["12", "Box"], ["", "3.5"]]), rng).save(tmp_path / "table.png")
    Select(find("#mode")).select_by_value("table")
    drop(tmp_path / "table.png"), shows("12", "?", "", "3.5")
    assert find("td.doubtful img").is_displayed()
    find("#mode").send_keys(Keys.TAB)
    ActionChains(browser).send_keys(Keys.TAB, Keys.END, Keys.BACKSPACE, "=07").perform()
    shows("12", "=07", "", "3.5")
    browser.save_screenshot(tmp_path / "page.png")
    find("#copy").click()
    until(lambda: find("#status").text == "Copied.")
    assert downloaded("csv", "reading").read_text() == "12,'=07\n,3.5\n"
    book = openpyxl.load_workbook(downloaded("xlsx", "reading"))
    assert list(book.active.values) == [(12, "=07"), (None, 3.5)]
    zipfile.ZipFile(downloaded("zip", "to-teach")).extractall(tmp_path / "own")
    (row,) = listed_texts(tmp_path / "own/rows.csv", 9)
    assert row.text == "=07" and os.path.getsize(row.path)

    server.send_signal(signal.SIGHUP), server.wait()
    assert not any((tmp_path / "temporary").iterdir())
    draw_seven()
    until(lambda: "has stopped" in find("#status").text)
