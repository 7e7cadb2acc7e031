"""Headless Chromium on the pages of a real coordinator, and promtool on its /metrics."""

import json
import subprocess

import pytest
from harness import DATES, fetch, job, job_file, until
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains

pytestmark = pytest.mark.slow
MARKUP = "</script><img src=x onerror=\"document.title='run'\"><b>"


class Browser(webdriver.Chrome):
    def __init__(self, downloads):
        options = webdriver.ChromeOptions()
        for flag in (
            "headless",
            "no-sandbox",
            "no-proxy-server",
            "window-size=1300,1100",
            "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(f"--{flag}")
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        super().__init__(options, webdriver.ChromeService("/usr/bin/chromedriver"))

    def all(self, selector):
        return self.find_elements("css selector", selector)

    def text(self, selector):
        return self.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def await_text(self, selector, text):
        until(lambda: text in self.text(selector))

    def click(self, selector):
        until(lambda: self.all(selector))[0].click()

    def points(self, chart):
        return self.execute_script("return view.charts.graphs.get(arguments[0]).rawData_", chart)

    def assert_clean(self):
        assert not self.all("main img, #details b, #jobs b, #sweeps b")
        assert self.title != "run"
        assert not self.get_log("browser")


@pytest.fixture
def browser(tmp_path):
    with Browser(tmp_path) as opened:
        yield opened


def open_dashboard(browser, cluster):
    browser.get(cluster.call("dashboard")["link"])


def test_jobs_are_followed_cancelled_and_downloaded(cluster, browser):
    sweep = job("s", data={"eval_fraction": 0.1}, sweep={"train.learning_rate": [0.001, 0.01]})
    first, _, endless = (
        entry["id"] for entry in cluster.submit(sweep, job("long", train={"steps": 10**6}))["jobs"]
    )
    open_dashboard(browser, cluster)
    browser.await_text("#jobs", "waits for a worker to join")
    assert "token" not in browser.current_url
    cluster.add_group()
    browser.await_text("#workers", "cpu (1 thread")
    browser.await_text("#counts", "2 succeeded")
    assert "\t1\t" in browser.text("#sweeps tbody tr")
    assert browser.text("#sweeps tbody tr").endswith("s-learning_rate=0.01")

    last = until(lambda: len(browser.points("loss")[0]) == 4 and browser.points("loss")[-1][0])
    until(lambda: browser.points("loss")[-1][0] > last)
    browser.click(f"#jobs input[value='{endless}']")
    until(lambda: len(browser.points("loss")) == 6)

    browser.click(f"#jobs button[value='{endless}']")
    browser.await_text("#details", "started at step 0")
    browser.click("button[name=cancel]")
    browser.switch_to.alert.accept()
    browser.await_text("#counts", "1 cancelled")
    browser.click(f"#jobs button[value='{first}']")
    browser.click("button[name=download]")
    saved = cluster.finish(first) / "s-learning_rate=0.001/adapter.h5"
    until((cluster.folder / "adapter.h5").exists)
    assert (cluster.folder / "adapter.h5").read_bytes() == saved.read_bytes()
    browser.assert_clean()


def test_markup_in_a_jobs_text_and_error_stays_text_in_both_pages(cluster, browser):
    base = cluster.folder / MARKUP.replace("/", "")
    subprocess.run(["cp", "-r", cluster.worker_command()[-1], base], check=True)
    failing = cluster.submit(job("&lt;b&gt;'"), base=base)["jobs"][0]["id"]
    (base / "config.json").unlink()
    cluster.add_group("--allow-folder", cluster.folder, base=None)
    cluster.call("wait", status=1)
    cluster.add_group()
    swept = cluster.submit(job("s", sweep={"data.prompt": [MARKUP + "{written}"]}))["submission"]
    cluster.call("wait")
    cluster.call("collect", failing, swept, "--out", cluster.folder / "out", status=1)
    for address in (cluster.call("dashboard")["link"], (cluster.folder / "out/report.html").as_uri()):
        browser.get(address)
        browser.await_text("#sweeps", MARKUP)
        browser.await_text("#jobs", "&lt;b&gt;'")
        browser.click(f"#jobs button[value='{failing}']")
        browser.await_text("#details .bar", base.name)
        assert base.name in browser.text("#details .error")
        assert not browser.all("#loss.empty")
        browser.assert_clean()
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_wrong_token_is_asked_for_again(cluster, browser):
    cluster.submit(job("secret"))
    settings = json.loads(cluster.admin.read_text())
    browser.get(settings["dashboard"] + "#token=wrong")
    browser.await_text("#problem", "does not accept this token")
    assert "secret" not in browser.page_source
    browser.all("#token")[0].send_keys(settings["token"] + "\n")
    browser.await_text("#jobs", "secret")


def test_many_jobs_come_a_page_at_a_time(cluster, browser):
    cluster.submit(job("s", sweep={"train.seed": list(range(450))}))
    open_dashboard(browser, cluster)
    browser.await_text("#counts", "450 queued")
    assert len(browser.all("#jobs tbody tr")) == 200
    browser.click("#older")
    browser.await_text("#jobs tbody tr", "s-seed=249")
    browser.all("#containing")[0].send_keys("=44")
    until(lambda: len(browser.all("#jobs tbody tr")) == 11)


def test_zooming_into_a_long_curve_brings_its_detail(cluster, browser):
    cluster.add_group()
    cluster.call(
        "submit",
        job_file(cluster.folder, {"name": "a", "data": DATES, "train": {"steps": 4000, "batch_size": 1}}),
        "--wait",
    )
    open_dashboard(browser, cluster)
    browser.await_text("#legend", "a")
    assert [row[0] for row in browser.points("loss")] == list(range(4, 4001, 4))
    ActionChains(browser).click_and_hold(browser.all("#loss")[0]).move_by_offset(50, 0).release().perform()
    until(lambda: browser.points("loss")[1][0] - browser.points("loss")[0][0] == 1)


def test_promtool_accepts_the_metrics(cluster):
    cluster.add_group()
    cluster.submit(job("it's é", data={"eval_fraction": 0.1}, train={"steps": 10**6, "eval_every": 5}))
    text = until(lambda: b"graft_job_eval_loss{" in (body := fetch(cluster.admin, "metrics")[1]) and body)
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    assert b'graft_jobs{state="running"} 1' in text
