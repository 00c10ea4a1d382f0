// A state has a sign and a name as well as a colour. The most urgent comes first.

export const STATES = {
  failed: { sign: "✕", name: "Failed" },
  running: { sign: "▶", name: "Running" },
  "out of date": { sign: "↻", name: "Out of date" },
  unknown: { sign: "?", name: "Unchecked" },
  fresh: { sign: "✓", name: "Fresh" },
};

/** The states that the nodes are in, each with its count. */
export function tally(nodes, states) {
  return Object.entries(STATES)
    .map(([state, look]) => ({ state, ...look, count: nodes.filter((node) => states[node.id] === state).length }))
    .filter(({ count }) => count);
}
