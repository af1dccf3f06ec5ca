// The graph of who holds which role.

const [MOST_ROLE_BOXES, MOST_LIT_BOXES] = [30, 80];
const linkKey = (it) => `${it.from.node} ${it.to.node} ${it.how}`;
const allLinksOf = (subject) => [...pathsOf(subject).keys()].flatMap((it) => it.links);

// With `--role`, the graph leaves out the roles that those subjects do not reach.
const inGraph = new Set([...logins, ...roles]);
for (const it of inGraph) for (const { to } of it.links) inGraph.add(to);
const boxMembers = groupBy(inGraph, (it) => it.node);

function roleRow(role) {
  const sees = Object.entries(role.sees).map(([tag, tier]) => `${tag}: ${tier}`);
  const facts = [role.ownTier && `tier ${role.ownTier}`, ...sees, role.terms && "on request"].filter(Boolean);
  const isRaw = role.ownTier === "raw" || Object.values(role.sees).includes("raw");
  const shade = isRaw ? "raw" : role.ownTier || sees.length > 0 ? "masked" : "plain";
  return { text: role.name, caption: facts.join(", ") || "role", shade, radius: 4 };
}

// Logins that hold the same roles share a box.
function loginRow([first, ...others]) {
  const caption = others.length > 0 ? `and ${counted(others.length, "more login")}` : "login";
  return { text: first.name, caption, shade: "plain", radius: 14 };
}

// Lights up the `links` and the `starts`. A large graph shows nothing else.
function roleGraph({ starts = [], links = [], chosen } = {}) {
  const lit = groupBy(new Set([...starts, ...links.map((it) => it.to)]), (it) => it.node);
  const [isWhole, litLinks] = [boxMembers.size <= MOST_ROLE_BOXES, new Set(links.map(linkKey))];
  const shown = isWhole ? boxMembers : lit;
  if (shown.size === 0) return false;
  if (shown.size > MOST_LIT_BOXES && !chosen) return hint("Choose a person or a role to see its path drawn.");

  const rows = new Map();
  for (const [node, all] of shown) {
    const members = lit.get(node) ?? all;
    const [first] = members;
    const row = first.kind === "role" ? roleRow(first) : loginRow(members);
    const emphasis = first === chosen ? "chosen" : lit.has(node) ? "lit" : lit.size > 0 ? "dim" : "";
    rows.set(node, { ...row, class: `${row.shade} ${emphasis}`, choice: first.isListed ? first.choice : null });
  }
  const lines = [...shown.values()]
    .flatMap(([first]) => first.links)
    .flatMap((it) => {
      const isLit = litLinks.has(linkKey(it));
      if (!(isWhole || isLit) || it.from.node === it.to.node) return [];
      const style = `${{ holds: "", group: "dotted", asks: "dashed" }[it.how]} ${isLit ? "lit" : lit.size > 0 ? "dim" : ""}`;
      // A role may both inherit another and be lent to it, and the two arrows must not cover each other.
      return { from: rows.get(it.from.node), to: rows.get(it.to.node), class: style, shift: it.how === "asks" ? 9 : 0 };
    });
  const has = (style) => lines.some((it) => it.class.startsWith(style));
  return [
    drawGraph(
      "Who holds which role",
      [...rows].map(([node, row]) => ({ node, rows: [row] })),
      lines,
    ),
    html(
      "p",
      { class: "note" },
      "An arrow leads to a role that is held.",
      has("dashed") && " A dashed one leads to a role that may be asked for.",
      has("dotted") && " A dotted one passes through a group on the server.",
    ),
  ];
}
