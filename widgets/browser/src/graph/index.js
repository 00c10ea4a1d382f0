// The browser's side of graph_view.py: a graph that pans, zooms, searches and folds.

import { select } from "d3-selection";
import { Canvas } from "./canvas.js";
import { Folds, lineageOf, MOST_UNFOLDED, stepsOf } from "./folds.js";
import { tally } from "./states.js";

class GraphView {
  constructor(model, element) {
    this.model = model;
    this.filter = { text: "", state: "", lineageOf: "" };
    // JupyterLab would take the arrow keys and Enter for itself.
    const root = select(element).append("div").attr("class", "gz-graph").attr("data-lm-suppress-shortcuts", true);
    this.addToolbar(root.append("div").attr("class", "gz-graph-tools"));
    this.canvas = new Canvas(root, (box) => (box.children ? this.unfold(box) : this.choose(box.id)));
    this.note = this.canvas.view.append("div").attr("class", "gz-graph-note").attr("role", "status");
    this.load();
  }

  addToolbar(bar) {
    const button = (text, title, action) => bar.append("button").text(text).attr("title", title).on("click", action);
    this.search = bar
      .append("input")
      .attr("type", "text")
      .attr("placeholder", "Find a job or table")
      .attr("aria-label", "Find a job or table")
      .on("input", (event) => this.narrow({ text: event.target.value.trim().toLowerCase(), lineageOf: "" }))
      .on("keydown", (event) => event.key === "Enter" && this.goToMatch());
    this.legend = bar.append("div").attr("class", "gz-legend");
    this.lineage = button("Lineage only", "Only what feeds the chosen box, and what it feeds", () =>
      this.narrow({ lineageOf: this.filter.lineageOf ? "" : this.chosen }),
    );
    button("Fold", "Fold the boxes around the chosen one, or all of them", () => this.fold());
    button("Fit", "Show it all", () => this.canvas.fit(false));
    button("−", "Zoom out", () => this.canvas.zoomBy(-1)).attr("aria-label", "Zoom out");
    button("+", "Zoom in", () => this.canvas.zoomBy(1)).attr("aria-label", "Zoom in");
  }

  get graph() {
    return this.model.get("graph");
  }

  get states() {
    return this.model.get("states");
  }

  get chosen() {
    return this.model.get("chosen");
  }

  load() {
    this.steps = stepsOf(this.graph);
    this.narrow({ lineageOf: "" });
  }

  narrow(change) {
    const { text, state, lineageOf: subject } = Object.assign(this.filter, change);
    const related = subject && lineageOf(subject, this.graph.links);
    this.matches = this.graph.nodes.filter(
      (node) =>
        `${node.label}\n${node.detail}`.toLowerCase().includes(text) &&
        (!state || this.states[node.id] === state) &&
        (!related || related.has(node.id)),
    );
    this.folds = new Folds(this.matches, this.steps);
    this.folds.reveal(this.chosen);
    this.draw();
    this.fit();
  }

  fit() {
    this.canvas.fit(true);
    this.canvas.bringIntoView(this.chosen);
  }

  draw() {
    this.canvas.draw(this.folds.boxes(), this.folds.arrows(this.graph.links));
    this.note.text(this.graph.nodes.length && !this.matches.length ? "Nothing matches." : "");
    this.paint();
  }

  paint() {
    const { state, lineageOf } = this.filter;
    const counts = tally(this.graph.nodes, this.states);
    if (state && !counts.some((one) => one.state === state)) return this.narrow({ state: "" });
    this.canvas.paint(this.states, this.chosen);
    this.lineage.property("disabled", !this.chosen && !lineageOf).attr("aria-pressed", Boolean(lineageOf));
    this.legend
      .selectAll("button")
      .data(counts, (one) => one.state)
      .join("button")
      .attr("data-state", (one) => one.state)
      .attr("aria-pressed", (one) => one.state === state)
      .attr("title", "Show only these")
      .text((one) => `${one.sign} ${one.count.toLocaleString()} ${one.name.toLowerCase()}`)
      .on("click", (_, one) => this.narrow({ state: one.state === state ? "" : one.state }));
  }

  choose(id) {
    this.model.set("chosen", id);
    this.model.save_changes();
  }

  /** Leaves the search for its best match, and in a large graph for the lineage of that. */
  goToMatch() {
    const match = this.matches.find((node) => node.label.toLowerCase() === this.filter.text) ?? this.matches[0];
    if (!match) return;
    this.choose(match.id);
    this.search.property("value", "");
    this.narrow({ text: "", lineageOf: this.graph.nodes.length > MOST_UNFOLDED ? match.id : "" });
    this.canvas.focus(match.id);
  }

  unfold(box) {
    this.folds.open.add(box.id);
    this.draw();
    const inside = this.folds.boxes(box.children);
    this.canvas.fit(true);
    this.moveTo(inside[Math.floor(inside.length / 2)].id);
  }

  fold() {
    const outermostClosed = this.folds.boxes().find((box) => box.members?.some((node) => node.id === this.chosen));
    const closed = this.folds.closeAround(outermostClosed?.id ?? this.chosen);
    this.draw();
    this.canvas.fit(true);
    this.canvas.bringIntoView(closed?.id);
  }

  moveTo(id) {
    this.canvas.bringIntoView(id);
    this.canvas.focus(id);
  }
}

function render({ model, el }) {
  const view = new GraphView(model, el);
  model.on("change:graph", () => view.load());
  model.on("change:states change:chosen", () => view.paint());
  // It has no size until it is on the page, and none while its tab is hidden.
  let width = 0;
  const sizes = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && contentRect.width !== width) {
      view.canvas.isPlacedByHand ? view.canvas.bringIntoView(view.chosen) : view.fit();
      width = contentRect.width;
    }
  });
  sizes.observe(view.canvas.view.node());
  return () => sizes.disconnect();
}

export default { render };
