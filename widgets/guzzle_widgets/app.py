"""The frame around the forms: the home, the environment and the tabs."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from guzzle_magic.errors import ConfigError, UsageError, nearest
from guzzle_magic.plugins.registry import FORMS
from guzzle_widgets import background, custom, look
from guzzle_widgets.desk import Desk, Form
from guzzle_widgets.live import Live
from guzzle_widgets.navigation import Navigation
from guzzle_widgets.notebook import keys_and_scrolling
from guzzle_widgets.pages import Pages
from guzzle_widgets.welcome import WelcomePage


class App:
    def __init__(self, desk: Desk, forms: Mapping[str, Form]) -> None:
        self._desk, self._forms = desk, forms
        desk.go_to = self.go_to
        style = look.stylesheet()
        self._path = look.markup(classes="hint path")
        self._environments = look.dropdown([], on_change=self._use_environment)
        self._chooser = look.row(look.text("Environment", "hint"), self._environments, classes="end hidden")
        self._tabs = Navigation({name: form.title for name, form in forms.items()}, self.go_to)
        self._problem = look.markup()
        self._pages = Pages()
        self.live = Live(desk, lambda: self._pages.in_view)
        earlier = background.views()
        running = [look.card("Started earlier", *earlier, hint="This was still running.")] if earlier else []
        # The stylesheet shows this only beside a widget that has failed to load.
        way_out = look.row(
            look.text("This Jupyter cannot load `anywidget`. Install it there and reload the page, or:"),
            look.button("Use plain widgets", self._use_plain_widgets, "primary"),
            classes="way-out",
        )
        body = look.column(*running, self._problem, way_out, self._pages.widget, classes="page")
        brand = look.text("guzzle", "brand")
        header = look.row(brand, self._tabs.tasks, self._path, self.live.widget, self._chooser, classes="header")
        self.widget = look.column(style, header, self._tabs.forms, body, keys_and_scrolling(), classes="app flush")
        self.go_to(self._tabs.value)

    def go_to(self, name: str, /, **subject: str) -> None:
        """A tab that was left out of `%guzzle ui FORM` is added when another leads to it."""
        if name not in self._forms:
            self._forms = {**self._forms, name: FORMS.load(name)}
            self._tabs.add(name, self._forms[name].title)
        self._tabs.mark(name)
        self.live.resume()
        with look.reporting_to(self._problem):
            form = self._forms[name]
            if self._find_home() or not form.needs_home:
                self._pages.show(name, lambda: form.page(self._desk)).enter(**subject)
            else:
                self._pages.show("", lambda: WelcomePage(self._desk, self._reopen))

    def _reopen(self) -> None:
        self.go_to(self._tabs.value)

    def _use_plain_widgets(self) -> None:
        custom.give_up()
        self._pages.clear()
        self._reopen()

    def _find_home(self) -> bool:
        try:
            self._path.value = look.safe(replace(self._desk.session).home.root)
        except UsageError:
            return False
        names, wanted = self._desk.names("environment"), self._desk.environment
        with suppress(ConfigError):  # The settings form must still open, to mend the file.
            wanted = wanted or replace(self._desk.session).home.settings.default_environment
        if names and wanted not in (None, *names):
            self._problem.value = look.error_box(f"There is no environment '{wanted}'. {nearest(wanted or '', names)}")
        # Among several, none is chosen for the user: the first might be production.
        self._desk.environment = wanted if wanted in names else names[0] if len(names) == 1 else None
        look.offer(self._environments, names, self._desk.environment, or_first=False)
        look.show(self._chooser, bool(names))
        return True

    def _use_environment(self, name: str) -> None:
        self._desk.environment = name
        self._reopen()
