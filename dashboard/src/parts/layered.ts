// Lays a graph out in layers.

import { type EdgeLabel, Graph, layout, type NodeLabel, type Point } from "@dagrejs/dagre";

export interface Size {
  width: number;
  height: number;
}

export interface Layout extends Size {
  /** The top left corner of each node. */
  corners: Map<string, Point>;
  /** In the order of the edges. */
  routes: { path: string; label: Point }[];
}

const LABEL: Size = { width: 68, height: 36 };
const MARGIN = 22;
const RANK_GAPS = { down: 44, across: 32, wide: 84 };
/** Left free for the arrow's head. */
const ARROW = 7;

export function layOut(
  ids: string[],
  edges: { from: string; to: string }[],
  node: Size,
  flow: keyof typeof RANK_GAPS,
): Layout {
  const isDownward = flow === "down";
  const graph = new Graph({ multigraph: true });
  const spacing = {
    nodesep: 24,
    edgesep: 14,
    ranksep: RANK_GAPS[flow],
    marginx: isDownward ? MARGIN / 3 : MARGIN,
    marginy: MARGIN,
  };
  graph.setGraph({ rankdir: isDownward ? "TB" : "LR", ...spacing });
  for (const id of ids) graph.setNode(id, { ...node });
  edges.forEach(({ from, to }, index) => graph.setEdge(from, to, { ...LABEL, labelpos: "c" }, String(index)));
  layout(graph);

  const centre = (id: string): Point => graph.node(id) as NodeLabel & Point;
  const side = (id: string, sign: number, gap: number): Point => {
    const { x, y } = centre(id);
    return isDownward ? { x, y: y + sign * (node.height / 2 + gap) } : { x: x + sign * (node.width / 2 + gap), y };
  };
  const routes = edges.map(({ from, to }, index) => {
    const { points = [], x = 0, y = 0 } = graph.edge(from, to, String(index)) as EdgeLabel;
    const path = curve([side(from, 1, 0), ...points.slice(1, -1), side(to, -1, ARROW)], isDownward);
    return { path, label: { x, y } };
  });
  const corner = (id: string): Point => ({ x: centre(id).x - node.width / 2, y: centre(id).y - node.height / 2 });
  const { width = 0, height = 0 } = graph.graph() as Partial<Size>;
  return { width, height, routes, corners: new Map(ids.map((id) => [id, corner(id)])) };
}

/** Passes each point in the direction of the flow. */
function curve(points: Point[], isDownward: boolean): string {
  const steps = points.map(({ x, y }, index) => {
    const last = points[index - 1];
    if (!last) return `M${x},${y}`;
    const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
    return isDownward ? `C${last.x},${midY} ${x},${midY} ${x},${y}` : `C${midX},${last.y} ${midX},${y} ${x},${y}`;
  });
  return steps.join("");
}
