"""Works `%guzzle ui` without a browser: finds widgets by the words that a user sees, and sets or clicks them."""

import re
import threading
from html import unescape

import ipywidgets as w

from guzzle_widgets import look
from guzzle_widgets.console import THREAD_NAME
from guzzle_widgets.editor.code_box import CodeMirror


def shown(widget):
    """The widget and all inside it that are not hidden, in page order."""
    if "gz-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from shown(child)


def text_of(widget):
    texts = (part.value if isinstance(part, w.HTML) else getattr(part, "description", "") for part in shown(widget))
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", " ".join(texts))).split())


def wait():
    """Until the forms' threads have ended, and those that they started."""
    while thread := next((one for one in threading.enumerate() if one.name == THREAD_NAME and one.is_alive()), None):
        thread.join()


class View:
    def __init__(self, widget):
        self.widget = widget

    @property
    def text(self):
        return text_of(self.widget)

    def having(self, css_class):
        return [part for part in shown(self.widget) if f"gz-{css_class}" in part._dom_classes]

    def controls(self, kind=w.Text | w.Textarea | w.Dropdown | w.Checkbox | w.Select | CodeMirror):
        return [part for part in shown(self.widget) if isinstance(part, kind)]

    def buttons(self, label):
        return [button for button in self.controls(w.Button) if button.description == label]

    def click(self, label, number=0, *, waits=True):
        """Calls the handlers itself, since `Button.click` would swallow their errors."""
        tabs = [tab for row in self.having("tabs") for tab in row.children]
        button = [button for button in self.buttons(label) if button not in tabs][number]
        assert not button.disabled
        look._latest_click = 0.0  # Each call stands for a separate click.
        for handler in button._click_handlers.callbacks:
            handler(button)
        if waits:
            wait()
        return self

    def tab(self, title):
        View(next(tab for row in self.having("tabs") for tab in View(row).buttons(title))).click(title)
        return self

    def card(self, title):
        return View(next(card for card in self.having("card") if text_of(card).startswith(title)))

    def field(self, label):
        return View(next(f for f in self.having("field") if text_of(f.children[0]).removesuffix(" *") == label))

    def set(self, label, value):
        self.field(label).controls()[0].value = value
        wait()
        return self

    def tick(self, label, value=True):
        next(box for box in self.controls(w.Checkbox) if box.description == label).value = value
        return self

    def cell(self, row, title, grid=0):
        """A control in a grid, by its row's number and its column's title."""
        cells = [cell for cell in self.having("grid")[grid].children if "gz-mistake" not in cell._dom_classes]
        width = next(n for n, cell in enumerate(cells) if "gz-tools" in cell._dom_classes) + 1
        return View(cells[(row + 1) * width + [text_of(cell) for cell in cells[:width]].index(title)]).controls()[0]

    def unfold(self):
        while folded := [button for button in self.controls(w.Button) if "more option" in button.description]:
            View(folded[0]).click(folded[0].description)
        return self

    def name(self, name):
        """Names a new file."""
        self.having("heading")[0].children[1].value = name
        return self

    def pick(self, endpoint, source):
        return self.set("Look in", endpoint).set("File or table", source).click("Use these columns")

    def choose(self, name):
        self.controls(w.Select)[0].value = name
        wait()
        return self

    @property
    def lines(self):
        """The `%guzzle` lines on show, with their cell bodies."""
        return [unescape(re.sub(r"</?pre>", "", line.value)) for line in self.having("line") if line.value]


def open_ui(home, *words):
    view = View(home.guzzle.command("ui", *words).app.widget)
    wait()
    return view
