// Scrolls to the answer to a click or to Ctrl+Enter, which a tall form would show below the window's edge.

const ANSWERS = ".gz-console, .gz-renaming";
const TABS = ".gz-tabs, .gz-segments";

function render({ el }) {
  let control;
  let heights;

  function reveal(changes) {
    const changed = changes.map(({ target }) => target).filter((part) => !part.closest(".gz-line"));
    for (const answer of new Set(changed.map((part) => part.closest(ANSWERS)).filter(Boolean))) {
      if (answer.offsetHeight > (heights.get(answer) ?? 0)) {
        heights.set(answer, answer.offsetHeight);
        answer.scrollIntoView({ block: "nearest" });
        control.scrollIntoView({ block: "nearest" }); // A long answer must not push it out of view.
      }
    }
  }

  const observer = new MutationObserver(reveal);

  /** Whatever else the user does ends the scrolling. */
  function follow({ type, target, key, ctrlKey, metaKey }) {
    observer.disconnect();
    const submits = type === "keydown" && key === "Enter" && (ctrlKey || metaKey);
    const app = el.closest(".gz-app");
    control = type === "click" ? target.closest("button") : submits ? target.closest(".cm-editor") : null;
    if (control && app?.contains(control) && !control.closest(TABS)) {
      heights = new Map();
      observer.observe(app, { subtree: true, childList: true, attributeFilter: ["class"] });
    }
  }

  const listening = new AbortController();
  for (const type of ["click", "keydown", "pointerdown", "wheel"]) {
    window.addEventListener(type, follow, { capture: true, passive: true, signal: listening.signal });
  }
  return () => {
    listening.abort();
    observer.disconnect();
  };
}

export default { render };
