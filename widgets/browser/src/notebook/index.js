// Makes a view work well in a notebook. It draws nothing.

import { scrollToAnswers } from "./scrolling.js";

/**
 * JupyterLab takes keys from a list or a button as its own: an arrow leaves the cell, and D, D deletes it.
 * Ctrl+Enter would run the cell again, and lose the drafts. Escape and the other Ctrl keys stay the notebook's.
 */
function keepKey(app, { target, key, ctrlKey, metaKey }) {
  const isNotebooks = key === "Escape" || ((ctrlKey || metaKey) && key !== "Enter");
  // The shortcuts match the focused element itself, so a mark on an ancestor would not stop them.
  if (app?.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", !isNotebooks);
}

function render({ el }) {
  const listening = new AbortController();
  const app = () => el.closest(".gz-app");
  const listen = (type, handler) =>
    window.addEventListener(type, handler, { capture: true, passive: true, signal: listening.signal });
  listen("keydown", (event) => keepKey(app(), event));
  scrollToAnswers(app, listen);
  return () => listening.abort();
}

export default { render };
