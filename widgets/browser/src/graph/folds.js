// Which boxes are drawn: a large graph is a tree of folds, and a closed fold stands for all that is in it.

export const MOST_UNFOLDED = 40;
const MOST_IN_A_FOLD = 10;
const MOST_AT_THE_TOP = 24;
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

/** For each node's id, the ids at the other end of its links. */
function neighbours(links, isBackwards = false) {
  const found = new Map();
  for (const link of links) {
    const [from, to] = isBackwards ? [link[1], link[0]] : link;
    found.has(from) ? found.get(from).push(to) : found.set(from, [to]);
  }
  return found;
}

/** The node, with all that feeds it and all that it feeds. */
export function lineageOf(id, links) {
  const reach = (next) => {
    const reached = new Set([id]);
    for (const one of reached) next.get(one)?.forEach((other) => reached.add(other));
    return reached;
  };
  return new Set([...reach(neighbours(links)), ...reach(neighbours(links, true))]);
}

/** For each node's id, the most jobs on a path that ends with it. A cycle ends the count. */
export function stepsOf({ nodes, links }) {
  const own = new Map(nodes.map((node) => [node.id, node.kind === "job" ? 1 : 0]));
  const steps = new Map(own);
  const next = neighbours(links);
  const waiting = new Map([...neighbours(links, true)].map(([id, sources]) => [id, sources.length]));
  const ready = nodes.map((node) => node.id).filter((id) => !waiting.has(id));
  for (const id of ready) {
    for (const target of next.get(id) ?? []) {
      steps.set(target, Math.max(steps.get(target), steps.get(id) + own.get(target)));
      waiting.set(target, waiting.get(target) - 1);
      if (!waiting.get(target)) ready.push(target);
    }
  }
  return steps;
}

export const membersOf = (item) => item.members ?? [item];

function fold(id, label, detail, children) {
  return children.length === 1
    ? children[0]
    : { id, kind: "fold", label, detail, children, members: children.flatMap(membersOf) };
}

/** Too many items become runs of neighbours, like the volumes of a dictionary. */
function inRuns(items, most) {
  if (items.length <= most) return items;
  const size = Math.max(Math.ceil(items.length / MOST_IN_A_FOLD), MOST_IN_A_FOLD);
  return Array.from({ length: Math.ceil(items.length / size) }, (_, n) => {
    const run = items.slice(n * size, (n + 1) * size);
    const [first, last] = [run[0], run.at(-1)];
    return fold(`run ${first.id} ${last.id}`, first.label, `to ${last.label}`, inRuns(run, MOST_IN_A_FOLD));
  });
}

export class Folds {
  /** Nodes fold by their group, or else by their step. */
  constructor(nodes, steps) {
    const groups = new Map();
    for (const node of [...nodes].sort((a, b) => steps.get(a.id) - steps.get(b.id) || inOrder(a.label, b.label))) {
      const name = node.group || (steps.get(node.id) ? `Step ${steps.get(node.id)}` : "Sources");
      groups.has(name) ? groups.get(name).push(node) : groups.set(name, [node]);
    }
    const folds = [...groups].map(([name, members]) => fold(`group ${name}`, name, "", inRuns(members, MOST_IN_A_FOLD)));
    this.top = inRuns(folds, MOST_AT_THE_TOP);
    this.open = new Set();
    this.parents = new Map();
    const adopt = (parent) => parent.children?.forEach((child) => (this.parents.set(child.id, parent), adopt(child)));
    this.top.forEach(adopt);
    if (nodes.length <= MOST_UNFOLDED) nodes.forEach((node) => this.reveal(node.id));
    else if (this.top.length === 1) this.open.add(this.top[0].id);
  }

  boxes(items = this.top) {
    return items.flatMap((item) => (this.open.has(item.id) ? this.boxes(item.children) : [item]));
  }

  reveal(id) {
    for (let parent = this.parents.get(id); parent; parent = this.parents.get(parent.id)) this.open.add(parent.id);
  }

  /** Closes the fold that the box is in, and returns it. Without one, closes them all. */
  closeAround(id) {
    const parent = this.parents.get(id);
    parent ? this.open.delete(parent.id) : this.open.clear();
    return parent;
  }

  /** The links between the boxes that are drawn, each once, in the order of their targets. */
  arrows(links) {
    const boxes = this.boxes();
    const placeOf = new Map(boxes.flatMap((box, place) => membersOf(box).map((node) => [node.id, place])));
    const drawn = links.filter((link) => link.every((id) => placeOf.has(id)));
    const ends = drawn.map((link) => link.map((id) => placeOf.get(id))).filter(([from, to]) => from !== to);
    const distinct = [...new Map(ends.map((pair) => [pair.join(), pair])).values()];
    return distinct.sort((a, b) => a[1] - b[1]).map((pair) => pair.map((place) => boxes[place].id));
  }
}
