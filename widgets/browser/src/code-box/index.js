// A SQL or Python editor. CodeMirror is large, so one widget holds it for all the editors of a view.

import "./code-box.css";

const PAUSE_MILLISECONDS = 500;

async function loadCodeMirror(model) {
  const holder = await model.widget_manager.get_model(model.get("library"));
  holder.loaded ??= import(URL.createObjectURL(new Blob([holder.get("value")], { type: "text/javascript" })));
  return holder.loaded;
}

async function render({ model, el }) {
  const { createEditor } = await loadCodeMirror(model);
  let sent = model.get("value");
  let timer;

  // A message keeps its place among clicks. A changed trait can be held back, and Save would miss it.
  function send(submits) {
    clearTimeout(timer);
    const value = editor.state.doc.toString();
    if (submits || value !== sent) model.send({ value, submits });
    sent = value;
  }

  /** Its columns are wanted before the typing pauses. */
  function hasNamedNewTable() {
    const end = editor.state.selection.main.head;
    const word = editor.state.sliceDoc(editor.state.doc.lineAt(end).from, end).match(/(\w+)\W$/)?.[1];
    return model.get("tables")[word]?.length === 0;
  }

  el.dataset.lmSuppressShortcuts = "true"; // Its Ctrl keys, such as undo, are its own too.
  const editor = createEditor({
    parent: el,
    text: sent,
    language: model.get("language"),
    tables: () => model.get("tables"),
    onChange() {
      clearTimeout(timer);
      timer = setTimeout(() => send(false), hasNamedNewTable() ? 0 : PAUSE_MILLISECONDS);
    },
    onBlur: () => send(false),
    onSubmit: () => send(true),
  });
  return () => {
    clearTimeout(timer);
    editor.destroy();
  };
}

export default { render };
