// Draws a part of the graph that `data.layout` has arranged. A line bends only between two layers, and crosses a layer
// only in a lane of its own, so it never passes behind a box.

const SIZE = { row: 24, captioned: 40, padding: 10, margin: 14, gap: 14, lane: 8, between: 48, mostBetween: 220 };
const ruler = document.createElement("canvas").getContext("2d");
const fontFamily = getComputedStyle(document.body).fontFamily;

function widthOf(text, size) {
  ruler.font = `${size}px ${fontFamily}`;
  return Math.ceil(ruler.measureText(text ?? "").width);
}

const rowHeight = (row) => (row.caption ? SIZE.captioned : SIZE.row);
const rowWidth = (row) =>
  2 * SIZE.padding +
  Math.max(widthOf(row.text, 13) + (row.note ? 16 + widthOf(row.note, 11) : 0), widthOf(row.caption, 11));
const largest = (numbers) => numbers.reduce((most, it) => Math.max(most, it), 0);

// For a graph that was too large to arrange as a whole. Its lines are as true, but cross more often.
function plainLayout(boxes, lines) {
  const nodeOf = new Map(boxes.flatMap(({ node, rows }) => rows.map((row) => [row, node])));
  const pairs = lines.map((it) => [nodeOf.get(it.from), nodeOf.get(it.to)]);
  const [incoming, nodes, lanes] = [groupBy(pairs, ([, to]) => to), {}, {}];
  let count = 0;
  const layerOf = (node) => {
    if (!nodes[node]) {
      // A cycle comes back to this mark, and ends there.
      nodes[node] = [-1];
      nodes[node] = [largest((incoming.get(node) ?? []).map(([from]) => layerOf(from) + 1)), count++];
    }
    return nodes[node][0];
  };
  for (const { node } of boxes) layerOf(node);
  for (const [from, to] of pairs) {
    lanes[`${from} ${to}`] = Array.from({ length: Math.abs(layerOf(to) - layerOf(from)) - 1 }, () => nodes[from][1]);
  }
  return { nodes, lanes };
}

// A block is a box, or a straight stretch of a lane. Each row and each line learns where it stands in them.
function blocksOf(boxes, lines) {
  const layout = data.layout ?? plainLayout(boxes, lines);
  const blocks = boxes.map(({ node, rows }) => {
    const [layer, offset] = layout.nodes[node];
    const block = { layers: [layer], offset, rows, height: 0, gap: SIZE.gap };
    for (const row of rows) {
      Object.assign(row, { node, layer, block, top: block.height });
      block.height += rowHeight(row);
    }
    return block;
  });
  const [used, lanes] = [new Set(blocks.map((it) => it.layers[0])), new Map()];
  for (const line of lines) {
    const { from, to } = line;
    const offsets = layout.lanes[`${from.node} ${to.node}`] ?? [];
    line.stops = offsets.flatMap((offset, at) => {
      const layer = Math.min(from.layer, to.layer) + 1 + at;
      if (!used.has(layer)) return [];
      // Lines from one row to one box share a lane.
      const key = [from.node, from.top, to.node, offset, line.class].join();
      if (!lanes.has(key)) lanes.set(key, { layers: [], offset, height: 0, gap: SIZE.lane });
      lanes.get(key).layers.push(layer);
      return { layer, block: lanes.get(key) };
    });
    if (from.layer > to.layer) line.stops.reverse();
  }
  return [...blocks, ...lanes.values()].sort((one, other) => one.offset - other.offset);
}

// Closes the holes that the rest of the graph leaves. Halfway between the topmost and the lowest packing is centred.
function stack(blocks) {
  const pack = (ordered) => {
    const filled = [];
    return ordered.map((block) => {
      const start = largest(block.layers.map((layer) => filled[layer] ?? 0));
      for (const layer of block.layers) filled[layer] = start + block.height + 2 * block.gap - SIZE.lane;
      return start + block.gap;
    });
  };
  const [fromTop, fromBottom] = [pack(blocks), pack([...blocks].reverse()).reverse()];
  const height = largest(blocks.map((block, at) => fromTop[at] + block.height + block.gap));
  blocks.forEach((block, at) => (block.top = Math.round((fromTop[at] + height - fromBottom[at] - block.height) / 2)));
  return height;
}

function routeOf({ from, to, stops, shift = 0 }) {
  const end = (row) => ({ layer: row.layer, y: row.block.top + row.top + rowHeight(row) / 2 + shift });
  return [end(from), ...stops.map(({ layer, block }) => ({ layer, y: block.top })), end(to)];
}

// Each layer's left and right edges. Steep lines get more room, or they would merge into a bar.
function spread(blocks, routes) {
  const [widths, rises, edges] = [[], [], []];
  for (const { layers, rows } of blocks.filter((it) => it.rows)) {
    widths[layers[0]] = largest([widths[layers[0]] ?? 0, ...rows.map(rowWidth)]);
  }
  for (const route of routes) {
    route.slice(1).forEach((stop, at) => {
      const layer = Math.max(stop.layer, route[at].layer);
      rises[layer] = Math.max(rises[layer] ?? 0, Math.abs(stop.y - route[at].y));
    });
  }
  let right = null;
  widths.forEach((width, layer) => {
    const left =
      right === null ? SIZE.margin : right + Math.min(SIZE.between + (rises[layer] ?? 0) / 4, SIZE.mostBetween);
    right = left + width;
    edges[layer] = [left, right];
  });
  return edges;
}

function pathOf(route, edges) {
  const [near, far] = route[0].layer < route.at(-1).layer ? [0, 1] : [1, 0];
  const steps = route.slice(1).map(({ layer, y }, at) => {
    const [start, end] = [edges[route[at].layer][far], edges[layer][near]];
    const middle = (start + end) / 2;
    return `H${start}C${middle} ${route[at].y} ${middle} ${y} ${end} ${y}`;
  });
  return `M${edges[route[0].layer][far]} ${route[0].y}${steps.join("")}`;
}

function drawRow(row, [left, right]) {
  const aside = (x, y, anchor, text) => text && svg("text", { class: "aside", x, y, "text-anchor": anchor }, text);
  const place = { class: row.class, transform: `translate(${left} ${row.block.top + row.top})` };
  return svg(
    row.choice ? "a" : "g",
    { ...place, href: row.choice && address(row.choice) },
    svg("rect", { width: right - left, height: rowHeight(row), rx: row.radius }),
    svg("text", { x: SIZE.padding, y: 17 }, row.text),
    aside(right - left - SIZE.padding, 17, "end", row.note),
    aside(SIZE.padding, 32, "start", row.caption),
  );
}

// A box is `{ node, rows }`, a row `{ text, note, caption, class, choice }`, and a line `{ from, to, class }` of rows.
function drawGraph(label, boxes, lines) {
  const blocks = blocksOf(boxes, lines);
  const height = stack(blocks);
  const routes = lines.map(routeOf);
  const edges = spread(blocks, routes);
  const width = edges.at(-1)[1] + SIZE.margin;
  const arrow = { viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, orient: "auto" };
  const rows = boxes.flatMap((it) => it.rows).sort((one, other) => one.layer - other.layer);
  const drawLine = (line, at) =>
    svg("path", { class: `line ${line.class}`, d: pathOf(routes[at], edges), "marker-end": "url(#arrow)" });
  const picture = svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": label },
    svg("marker", { id: "arrow", markerUnits: "userSpaceOnUse", ...arrow }, svg("path", { d: "M0 0L8 4L0 8z" })),
    lines.map(drawLine),
    rows.map((row) => drawRow(row, edges[row.layer])),
  );
  return html("div", { class: "graph" }, picture);
}
