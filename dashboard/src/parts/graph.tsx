// A graph of chains. Its nodes are ordinary elements, so they wrap text and take the focus as others do.

import type { VNode } from "preact";
import { useId, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { Icon } from "./icon";
import { layOut, type Size } from "./layered";
import { useWidth } from "./layout";

export interface GraphEdge {
  from: string;
  to: string;
  label: string;
  figure?: string;
  flow?: "flowing" | "blocked";
}

interface Props {
  nodes: { id: string; content: VNode }[];
  edges: GraphEdge[];
  nodeSize: Size;
  /** The node to scroll to, if the graph does not fit. */
  inView?: string;
}

/** Below this width the graph runs downward. */
const NARROW = 620;
/** From this width on, a few chains stand further apart. */
const [WIDE, FEW] = [1200, 4];
/** A graph is shrunk to fit only as far as it can still be read. Then it scrolls. */
const LEGIBLE = 0.62;
const ZOOM_STEP = 1.25;

/** Lines break between a chain's operators rather than within one's name. */
export function NodeTitle({ name, subtasks }: { name: string; subtasks: number }): VNode {
  return (
    <span class="title">
      <span class="name" title={name}>
        {name.split(/(?<= >) /).map((operator) => [<span>{operator}</span>, " "])}
      </span>
      <span class="tag">×{subtasks}</span>
    </span>
  );
}

export function Graph({ nodes, edges, nodeSize, inView }: Props): VNode {
  const [frame, room] = useWidth();
  const [zoom, setZoom] = useState(1);
  const arrow = useId();
  const ids = nodes.map(({ id }) => id);
  const shape = [...ids, ...edges.map(({ from, to }) => `${from}>${to}`)].join();

  const flow = room > 0 && room < NARROW ? "down" : room > WIDE && nodes.length <= FEW ? "wide" : "across";
  const { width, height, corners, routes } = useMemo(() => layOut(ids, edges, nodeSize, flow), [shape, flow]);
  const scale = zoom * Math.max(LEGIBLE, Math.min(1, room / width));

  const viewport = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const [corner, view] = [corners.get(inView ?? ""), viewport.current!];
    if (!corner) return;
    const [x, y] = [(corner.x + nodeSize.width / 2) * scale, (corner.y + nodeSize.height / 2) * scale];
    view.scrollTo(x - view.clientWidth / 2, y - view.clientHeight / 2);
  }, [inView, corners, scale]);

  return (
    <div class="graph" ref={frame}>
      {" "}
      <div class="viewport" ref={viewport} tabIndex={width * scale > room + 1 ? 0 : undefined}>
        <div class="extent" style={{ width: `${Math.floor(width * scale)}px`, height: `${height * scale}px` }}>
          <div class="sheet" style={{ width: `${width}px`, height: `${height}px`, scale: String(scale) }}>
            <svg width={width} height={height} aria-hidden="true">
              <marker id={arrow} viewBox="0 0 8 8" refX="1" refY="4" markerWidth="4" markerHeight="4" orient="auto">
                <path d="M0 0 8 4 0 8z" />
              </marker>
              {routes.map(({ path }, index) => (
                <path key={index} class={`edge ${edges[index]?.flow ?? ""}`} d={path} marker-end={`url(#${arrow})`} />
              ))}
            </svg>
            {routes.map(({ label }, index) => (
              <span key={index} class="edge-label" style={{ left: `${label.x}px`, top: `${label.y}px` }}>
                {edges[index]?.figure && <b>{edges[index].figure}</b>}
                {edges[index]?.label}
              </span>
            ))}
            {nodes.map(({ id, content }) => {
              const { x, y } = corners.get(id)!;
              const box = {
                left: `${x}px`,
                top: `${y}px`,
                width: `${nodeSize.width}px`,
                height: `${nodeSize.height}px`,
              };
              return (
                <div key={id} class="place" style={box}>
                  {content}
                </div>
              );
            })}
          </div>
        </div>
      </div>
      {(width > room || zoom !== 1) && (
        <div class="zoom">
          <button class="square small" aria-label="Zoom out" onClick={() => setZoom(Math.max(zoom / ZOOM_STEP, 0.2))}>
            <Icon name="minus" />
          </button>
          <button class="square small" aria-label="Zoom in" onClick={() => setZoom(Math.min(zoom * ZOOM_STEP, 2.5))}>
            <Icon name="plus" />
          </button>
        </div>
      )}
    </div>
  );
}
