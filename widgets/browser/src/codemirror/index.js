// CodeMirror, set up for Spark SQL and Python. `code-box` loads it.

import { acceptCompletion, autocompletion, closeBrackets, completeFromList } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { SQLDialect, StandardSQL, schemaCompletionSource, sql } from "@codemirror/lang-sql";
import { bracketMatching, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorView, keymap, lineNumbers, tooltips } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

const dialect = SQLDialect.define({ ...StandardSQL.spec, backslashEscapes: true, identifierQuotes: "`" });

// The list of completions lies in the page's body, since the form around the editor would clip it.
const completionStyle = EditorView.theme({
  ".cm-tooltip": {
    background: "var(--jp-layout-color0, #fff)",
    color: "var(--jp-ui-font-color0, #1f2328)",
    border: "1px solid rgba(128, 128, 128, .45)",
    fontSize: "12.5px",
  },
});

/** The columns of the tables that the code names, wherever a name may stand. */
function namesIn(tables, { withTables, quote }) {
  const options = Object.entries(tables).flatMap(([table, columns]) => [
    ...(withTables ? [{ label: table, type: "type" }] : []),
    ...columns.map((label) => ({ label, apply: quote(label), detail: table, type: "property", boost: 1 })),
  ]);
  return options.length ? completeFromList(options) : () => null;
}

function sqlSupport(tables) {
  const quote = (name) => (/^\w+$/.test(name) ? name : `\`${name.replaceAll("`", "``")}\``);
  const sources = [
    (context) => schemaCompletionSource({ dialect, schema: tables() })(context),
    (context) => (context.matchBefore(/\.\w*/) ? null : namesIn(tables(), { quote })(context)),
  ];
  const support = sql({ dialect, upperCaseKeywords: true });
  return [support, sources.map((autocomplete) => support.language.data.of({ autocomplete }))];
}

function pythonSupport(tables) {
  const autocomplete = (context) => namesIn(tables(), { withTables: true, quote: (name) => name })(context);
  const support = python();
  return [support, support.language.data.of({ autocomplete }), indentUnit.of("    ")];
}

export function createEditor({ parent, text, language, tables, onChange, onBlur, onSubmit }) {
  function submit() {
    onSubmit();
    return true;
  }

  return new EditorView({
    parent,
    doc: text,
    extensions: [
      // Tab only accepts a completion. Otherwise it leaves the editor, so that the keyboard is never trapped.
      keymap.of([
        ...["Ctrl-Enter", "Mod-Enter"].map((key) => ({ key, run: submit })),
        { key: "Tab", run: acceptCompletion },
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      (language === "python" ? pythonSupport : sqlSupport)(tables),
      autocompletion({ icons: false }),
      bracketMatching(),
      closeBrackets(),
      completionStyle,
      history(),
      lineNumbers(),
      syntaxHighlighting(classHighlighter),
      tooltips({ parent: document.body }),
      EditorView.contentAttributes.of({ "aria-label": language === "python" ? "Python" : "SQL" }),
      EditorView.domEventHandlers({ blur: () => void onBlur() }),
      EditorView.updateListener.of((update) => update.docChanged && onChange()),
    ],
  });
}
