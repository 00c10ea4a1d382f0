"""A real JupyterLab on a loopback port, and Chromium to click through it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from guzzle_widgets.look import BOUNCE_SECONDS
from guzzle_widgets.navigation import TASKS, task_of
from support.programs import require

PATIENCE_SECONDS = 180
# Chromium otherwise calls its maker's servers at every start.
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
LAB_FLAGS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.news_url=None"),
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.terminals_enabled=False",
    "--ServerApp.port=0",
]


@contextmanager
def browser_page(height=900):
    """Yields an empty page, and the browser console's errors."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    require(chromium and find_spec("playwright"), "browser", "Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": height})
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page, errors
        browser.close()


@contextmanager
def notebook(
    folder, source, *, theme="JupyterLab Light", saves_widgets=True, height=900, python=sys.executable, **environment
):
    """Yields a page on which the notebook's one cell has run, and the browser's errors and requests to elsewhere."""
    require(find_spec("jupyterlab"), "browser", "JupyterLab")
    settings = {
        "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": saves_widgets},
        "@jupyterlab/apputils-extension/themes": {"theme": theme},
        "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
    }
    _write_notebook(Path(folder) / "forms.ipynb", source)
    with _server(Path(folder), settings, python, environment) as (url, token), browser_page(height) as (page, errors):
        page.on("request", lambda sent: sent.url.startswith((url, "blob:", "data:")) or errors.append(sent.url))
        # Left to itself, JupyterLab may start two kernels for the notebook and drop one with an error.
        session = {"path": "forms.ipynb", "name": "forms.ipynb", "type": "notebook", "kernel": {"name": "python3"}}
        assert page.request.post(f"{url}api/sessions?token={token}", data=session).ok
        page.goto(f"{url}lab/tree/forms.ipynb?token={token}")
        page.get_by_text("| Idle").wait_for()
        page.locator(".lm-TabBar-tab.lm-mod-current[data-id=filebrowser]").click()
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        yield page, errors


def _write_notebook(path, source):
    cell = {"cell_type": "code", "id": "ui", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    path.write_text(
        json.dumps({"cells": [cell], "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5})
    )


@contextmanager
def _server(folder, settings, python, environment):
    state, token = folder / ".jupyter", secrets.token_hex(16)
    shutil.rmtree(state, ignore_errors=True)  # An earlier server's layout would be restored.
    for plugin, values in settings.items():
        path = state / f"JUPYTERLAB_SETTINGS_DIR/{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    folders = (
        "JUPYTERLAB_SETTINGS_DIR",
        "JUPYTERLAB_WORKSPACES_DIR",
        "JUPYTER_CONFIG_DIR",
        "JUPYTER_DATA_DIR",
        "IPYTHONDIR",
    )
    own = {name: str(state / name) for name in (*folders, "JUPYTER_RUNTIME_DIR")} | {"JUPYTER_TOKEN": token}
    with (state / "log.txt").open("w") as log:
        command = [python, "-m", "jupyterlab", *LAB_FLAGS]
        server = subprocess.Popen(command, cwd=folder, env=os.environ | own | environment, stdout=log, stderr=log)
    try:
        yield _address(server, state), token
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


def _address(server, state):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in (state / "log.txt").read_text():
            return json.loads((state / f"JUPYTER_RUNTIME_DIR/jpserver-{server.pid}.json").read_text())["url"]
        time.sleep(0.1)
    raise AssertionError((state / "log.txt").read_text())


def run_cell(page, source):
    page.locator(".jp-Cell .cm-content").first.fill(source)
    page.keyboard.press("Control+Enter")


def toolbar(page, command):
    page.locator(f'.jp-NotebookPanel-toolbar [data-command="notebook:{command}"]').click()


def save_notebook(page):
    page.get_by_role("menuitem", name="File").click()
    with page.expect_response(lambda response: response.request.method == "PUT" and "contents" in response.url):
        page.get_by_role("menuitem", name="Save Notebook").first.click()


def shot(page, name):
    if folder := os.environ.get("GUZZLE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


class Forms:
    """`%guzzle ui`, by the words that a user sees."""

    def __init__(self, page):
        self.page, self.app = page, page.locator(".gz-app")

    def visible(self, selector, within=None):
        return (within or self.app).locator(selector).locator("visible=true")

    def tab(self, title):
        task = task_of(title.lower(), title)
        self._choose(".gz-tasks", task)
        if task in TASKS and len(TASKS[task]) > 1:
            self._choose(".gz-tabs:not(.gz-tasks)", title)

    def _choose(self, row, title):
        self.app.locator(row).get_by_role("button", name=title, exact=True).click()
        self.app.locator(f"{row} .gz-chosen", has_text=title).wait_for()

    def click(self, label, within=None):
        scope = within or self.app.locator(".gz-page")
        self.pause()
        self.button(label, scope).click()

    def button(self, label, within=None):
        return self.visible(f'button:text-is("{label}")', within).first

    def pause(self):
        """Long enough that the next click is not taken for the second half of a double click."""
        self.page.wait_for_timeout(1000 * BOUNCE_SECONDS + 50)

    def card(self, title):
        return self.visible(f'.gz-card:has(> .gz-row .gz-title :text-is("{title}"))')

    def field(self, label, within=None):
        labelled = f'.gz-field:has(> .gz-label :text-matches("^{label}( [*])?$"))'
        return self.visible(labelled, within).locator("input, select, textarea, .cm-content").first

    def type(self, control, text):
        control.fill(text)
        control.blur()

    def describe_bundle(self, table_list, host):
        self.tab("Bundles")
        self.field("Connector").select_option("salesforce")
        self.type(self.field("Table list"), table_list)
        self.type(self.card("Targets").locator("input").nth(1), host)

    def box(self, name):
        """A box of the graph."""
        return self.visible(f'.gz-box:has(.gz-box-name:text-is("{name}"))')

    def sees(self, text):
        self.app.get_by_text(text).locator("visible=true").first.wait_for()
