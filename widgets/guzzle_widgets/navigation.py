"""Two rows of tabs: the tasks, and the forms of the chosen task."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from guzzle_widgets import look

TASKS = {
    "Overview": ("overview",),
    "Develop": ("jobs", "groups", "connections", "git"),
    "Operate": ("run", "batches", "monitor"),
    "Ingest": ("tail", "uploads", "bundles"),
    "Tools": ("tools",),
}
_PLACES = {name: place for place, name in enumerate(name for names in TASKS.values() for name in names)}


def task_of(name: str, title: str) -> str:
    """A plugin's form is a task of its own."""
    return next((task for task, names in TASKS.items() if name in names), title)


class Navigation:
    def __init__(self, titles: Mapping[str, str], on_choice: Callable[[str], object]) -> None:
        titles = {name: titles[name] for name in sorted(titles, key=lambda name: _PLACES.get(name, len(_PLACES)))}
        self.value = next(iter(titles))
        self._task_of: dict[str, str] = {}
        self._latest: dict[str, str] = {}
        """By task, the form that was last in view."""
        task = task_of(self.value, titles[self.value])
        self._tasks = look.Switch({task: task}, lambda task: on_choice(self._latest[task]), "tabs tasks")
        self._forms = look.Switch({self.value: titles[self.value]}, on_choice, "tabs")
        self.tasks, self.forms = self._tasks.widget, self._forms.widget
        for name, title in titles.items():
            self.add(name, title)

    def add(self, name: str, title: str) -> None:
        self._task_of[name] = task = task_of(name, title)
        self._latest.setdefault(task, name)
        if task not in self._tasks.buttons:
            self._tasks.add(task, task)
        if name not in self._forms.buttons:
            self._forms.add(name, title)

    def mark(self, name: str) -> None:
        self.value, task = name, self._task_of[name]
        self._latest[task] = name
        self._tasks.mark(task)
        self._forms.mark(name)
        for other, button in self._forms.buttons.items():
            look.show(button, self._task_of[other] == task)
        look.show(self.forms, len(TASKS.get(task, ())) > 1)
