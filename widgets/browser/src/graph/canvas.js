// Lays out boxes and arrows, and pans and zooms them. Names are only ever set as text.

import { Graph, layout } from "@dagrejs/dagre";
import { curveBumpX, line } from "d3-shape";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { membersOf } from "./folds.js";
import { tally } from "./states.js";

const [WIDTH, HEIGHT, LOW_HEIGHT, MARGIN] = [204, 62, 44, 20];
const SMALLEST_LEGIBLE = 0.72;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const curve = line((point) => point.x, (point) => point.y).curve(curveBumpX);

export class Canvas {
  constructor(parent, onChoose) {
    this.onChoose = onChoose;
    this.places = new Graph();
    this.isPlacedByHand = false;
    this.view = parent.append("div").attr("class", "gz-canvas").attr("role", "group").attr("aria-label", "Graph");
    this.plane = this.view.append("div").attr("class", "gz-plane");
    this.arrows = this.plane.append("svg").attr("aria-hidden", true);
    this.zoom = zoom()
      .scaleExtent([0.05, 2])
      .clickDistance(4)
      // A plain wheel scrolls the notebook. Browsers report a pinch as a wheel with Ctrl.
      .filter((event) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
      .wheelDelta((event) => -Math.max(-30, Math.min(30, event.deltaY)) / 100)
      .on("zoom", ({ transform: { x, y, k }, sourceEvent }) => {
        this.isPlacedByHand ||= Boolean(sourceEvent);
        this.plane.style("transform", `translate(${x}px,${y}px) scale(${k})`);
      });
    this.view.call(this.zoom).on("dblclick.zoom", null);
  }

  get boxes() {
    return this.plane.selectAll(".gz-box");
  }

  draw(boxes, arrows) {
    const places = (this.places = new Graph().setGraph({ rankdir: "LR", nodesep: 12, edgesep: 6, ranksep: 56 }));
    const isHigh = (box) => box.kind === "fold" || (box.kind === "job" && box.detail);
    for (const box of boxes) places.setNode(box.id, { width: WIDTH, height: isHigh(box) ? HEIGHT : LOW_HEIGHT });
    for (const [from, to] of arrows) places.setEdge(from, to, {});
    // Among folds, finding a name matters more than crossings, so the boxes keep their order.
    if (boxes.length) layout(places, { disableOptimalOrderHeuristic: boxes.some((box) => box.kind === "fold") });
    this.arrows.selectAll("path").data(arrows).join("path").attr("d", ([from, to]) => this.route(from, to));
    this.boxes
      .data(boxes, (box) => box.id)
      .join((entering) => this.add(entering))
      .attr("data-kind", (box) => box.kind)
      .attr("title", (box) => `${box.label}\n${box.detail}`.trim())
      .attr("style", (box) => {
        const { x, y, height } = places.node(box.id);
        return `left:${x - WIDTH / 2}px;top:${y - height / 2}px;width:${WIDTH}px;height:${height}px`;
      })
      .call((all) => all.select(".gz-box-name").text((box) => box.label))
      .call((all) => all.select(".gz-box-size").text((box) => box.members?.length.toLocaleString()))
      .call((all) => all.select(".gz-box-detail").text((box) => box.detail));
  }

  add(entering) {
    const box = entering.append("div").attr("class", "gz-box").attr("role", "button");
    for (const part of ["name", "size", "detail", "states"]) box.append("span").attr("class", `gz-box-${part}`);
    return box
      .on("click", (_, chosen) => this.onChoose(chosen))
      .on("keydown", (event, focused) => this.onKey(event, focused))
      .on("focus", (event, { id }) => event.target.matches(":focus-visible") && this.bringIntoView(id));
  }

  route(from, to) {
    const [start, end] = [this.places.node(from), this.places.node(to)];
    const tip = { x: end.x - WIDTH / 2 - 1, y: end.y };
    const bends = this.places.edge(from, to).points.slice(1, -1);
    const points = [{ x: start.x + WIDTH / 2, y: start.y }, ...(bends.length > 1 ? bends : []), { ...tip, x: tip.x - 6 }];
    return `${curve(points)}H${tip.x}m-5,-3.5l5,3.5l-5,3.5`;
  }

  /** States and the choice change often, and move nothing. */
  paint(states, chosen) {
    const tabStop = this.places.hasNode(chosen) ? chosen : this.places.nodes()[0];
    this.arrows.selectAll("path").classed("gz-lit", (ends) => ends.includes(chosen));
    this.boxes
      .attr("data-state", (box) => tally(membersOf(box), states)[0]?.state)
      .attr("aria-pressed", (box) => box.id === chosen)
      .attr("tabindex", (box) => (box.id === tabStop ? 0 : -1))
      .select(".gz-box-states")
      .selectAll("span")
      .data((box) => tally(membersOf(box), states).map((one, _, all) => ({ ...one, box, isAlone: all.length === 1 })))
      .join("span")
      .attr("data-state", (one) => one.state)
      .attr("aria-label", (one) => (one.isAlone ? null : `${one.count} ${one.name}`))
      .text((one) => `${one.sign} ${one.isAlone ? one.name : one.count}`);
  }

  onKey(event, box) {
    if (event.key in DIRECTIONS) this.focus(this.nearest(box.id, DIRECTIONS[event.key]));
    else if (event.key === "Enter" || event.key === " ") this.onChoose(box);
    else if (event.key === "+" || event.key === "-") this.zoomBy(event.key === "+" ? 1 : -1);
    else return;
    event.preventDefault();
  }

  nearest(id, [dx, dy]) {
    const from = this.places.node(id);
    const costs = this.places.nodes().map((other) => {
      const [x, y] = [this.places.node(other).x - from.x, this.places.node(other).y - from.y];
      const [ahead, aside] = [x * dx + y * dy, Math.abs(x * dy + y * dx)];
      return { other, cost: ahead > 1 ? ahead + 2 * aside : Infinity };
    });
    return costs.reduce((best, one) => (one.cost < best.cost ? one : best), { other: id, cost: Infinity }).other;
  }

  focus(id) {
    this.boxes.filter((box) => box.id === id).node()?.focus({ preventScroll: true });
  }

  zoomBy(steps) {
    this.isPlacedByHand = true;
    this.view.call(this.zoom.scaleBy, 1.3 ** steps);
  }

  /** Shows it all, or with `isLegible`, as much of its start as can be read. */
  fit(isLegible) {
    const { clientWidth, clientHeight } = this.view.node();
    const { width, height } = this.places.graph() ?? {};
    if (!clientWidth || !width) return;
    this.isPlacedByHand = !isLegible;
    const whole = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height, 1);
    const k = isLegible ? Math.max(whole, SMALLEST_LEGIBLE) : whole;
    const [x, y] = [Math.max((clientWidth - width * k) / 2, MARGIN), (clientHeight - height * k) / 2];
    this.view.call(this.zoom.transform, zoomIdentity.translate(x, y).scale(k));
  }

  bringIntoView(id) {
    const [place, view] = [this.places.node(id), this.view.node()];
    if (!place) return;
    const transform = zoomTransform(view);
    const [x, y] = transform.apply([place.x, place.y]);
    const isInside = (at, half, room) => at >= half * transform.k && at <= room - half * transform.k;
    if (!isInside(x, WIDTH / 2, view.clientWidth) || !isInside(y, HEIGHT / 2, view.clientHeight)) {
      this.view.call(this.zoom.translateTo, place.x, place.y);
    }
  }
}
