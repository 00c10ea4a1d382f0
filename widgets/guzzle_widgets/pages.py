"""Several pages in one place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from guzzle_widgets import look
from guzzle_widgets.desk import Page


class Pages:
    """A page is built when it is first shown, and then kept with whatever was typed into it."""

    def __init__(self, classes: str = "") -> None:
        self._pages: dict[str, Page] = {}
        self.in_view: Page | None = None
        self.widget = look.column(classes=classes)

    def show(self, key: str, make: Callable[[], Page]) -> Page:
        self.in_view = None
        for other, page in self._pages.items():
            look.show(page.widget, other == key)
        if key not in self._pages:
            self._pages[key] = make()
            self.widget.children = (*self.widget.children, self._pages[key].widget)
        self.in_view = self._pages[key]
        return self._pages[key]

    def clear(self) -> None:
        self._pages, self.in_view, self.widget.children = {}, None, ()


class SwitchedPage(Page):
    """Pages behind a switch, by their labels."""

    def __init__(self, makers: Mapping[str, Callable[[], Page]]) -> None:
        self._makers, self._pages = makers, Pages()
        self._switch = look.Switch({label: label for label in makers}, lambda _: self.enter())
        self.widget = look.column(self._switch.widget, self._pages.widget)

    def enter(self, **subject: str) -> None:
        """`page` is the label of the one to show."""
        self._switch.mark(label := subject.pop("page", self._switch.value))
        self._pages.show(label, self._makers[label]).enter(**subject)

    def watches(self) -> Sequence[Sequence[str]]:
        return page.watches() if (page := self._pages.in_view) else []

    def refresh(self) -> None:
        if page := self._pages.in_view:
            page.refresh()
