// Scrolls to the answer to a click or to Ctrl+Enter, which a tall form would show below the window's edge.

const ANSWERS = ".gz-console, .gz-renaming, .gz-mistake";
const TABS = ".gz-tabs, .gz-segments";

export function scrollToAnswers(app, listen) {
  let control;
  let heights;

  const observer = new MutationObserver((changes) => {
    const changed = changes.map(({ target }) => target).filter((part) => !part.closest(".gz-line"));
    for (const answer of new Set(changed.map((part) => part.closest(ANSWERS)).filter(Boolean))) {
      if (answer.offsetHeight > (heights.get(answer) ?? 0)) {
        heights.set(answer, answer.offsetHeight);
        answer.scrollIntoView({ block: "nearest" });
        control.scrollIntoView({ block: "nearest" }); // A long answer must not push it out of view.
      }
    }
  });

  /** Whatever else the user does ends the scrolling. */
  function follow({ type, target, key, ctrlKey, metaKey }) {
    observer.disconnect();
    const submits = type === "keydown" && key === "Enter" && (ctrlKey || metaKey);
    control = type === "click" ? target.closest("button") : submits ? target.closest(".cm-editor") : null;
    if (control && app()?.contains(control) && !control.closest(TABS)) {
      heights = new Map();
      observer.observe(app(), { subtree: true, childList: true, attributeFilter: ["class"] });
    }
  }

  for (const type of ["click", "keydown", "pointerdown", "wheel"]) listen(type, follow);
}
