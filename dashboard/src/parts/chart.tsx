// Lines over time.

import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock, NOTHING } from "../format";
import { useStore } from "../store";
import { theme } from "../theme";
import { useWidth } from "./layout";

/** Each stands out on both backgrounds. Orange and violet come last, since they mean busy and backpressured. */
export const COLOURS = ["#10a5b5", "#3b74f0", "#e0508f", "#58a832", "#c19a00", "#8a94a3", "#e8710a", "#8b6cf0"];

export interface Line {
  label: string;
  colour: string;
  values: (number | null)[];
}

/** How a chart's values are shown. */
export interface Scale {
  format: (value: number) => string;
  /** A shorter form, for the axis. */
  tick?: (value: number) => string;
  /** The steps between ticks that it may choose from. */
  steps?: number[];
  /** The least that the axis spans. */
  leastSpan: number;
  /** Whether the axis starts at the least value, and not at 0. */
  floats?: boolean;
}

interface Props {
  title: string;
  /** In milliseconds. */
  times: number[];
  lines: Line[];
  scale: Scale;
}

const HEIGHT = 150;
const HEADROOM = 1.15;
const FONT = "11px Inter, system-ui, sans-serif";
const GRID = { stroke: "#8a94a326", width: 1 };

function options(lines: Line[], scale: Scale, ink: string, onHover: (index: number | null) => void): uPlot.Options {
  const axis = { stroke: ink, font: FONT, grid: GRID, ticks: { show: false } };
  const tick = scale.tick ?? scale.format;
  const range = (_plot: uPlot, least: number | null, most: number | null): [number, number] => {
    const bottom = scale.floats ? (least ?? 0) : 0;
    const span = (most ?? 0) - bottom;
    return [bottom, bottom + (span > scale.leastSpan ? span * HEADROOM : scale.leastSpan)];
  };
  return {
    width: 0,
    height: HEIGHT,
    ms: 1,
    padding: [12, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, sync: { key: "time" }, points: { size: 6 } },
    scales: { y: { range } },
    axes: [
      { ...axis, grid: { show: false }, size: 28, gap: 8, space: 84, values: (_plot, ticks) => ticks.map(clock) },
      {
        ...axis,
        size: scale.floats ? 82 : 58,
        space: 28,
        ...(scale.steps && { incrs: scale.steps }),
        values: (_plot, ticks) => ticks.map(tick),
      },
    ],
    series: [
      {},
      ...lines.map(({ colour }) => ({
        stroke: colour,
        fill: lines.length <= 2 ? `${colour}14` : undefined,
        width: 1.75,
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [(plot) => onHover(plot.cursor.idx ?? null)] },
  };
}

export function Chart({ title, times, lines, scale }: Props): VNode {
  const [frame, width] = useWidth();
  const plot = useRef<uPlot | null>(null);
  const [hovered, setHovered] = useState<number | null>(null);
  const look = [useStore(theme), ...lines.map(({ colour }) => colour)].join();

  useLayoutEffect(() => {
    const ink = getComputedStyle(frame.current!).color;
    const made = (plot.current = new uPlot(options(lines, scale, ink, setHovered), undefined, frame.current!));
    return () => made.destroy();
  }, [look]);
  useLayoutEffect(() => plot.current?.setSize({ width, height: HEIGHT }), [look, width]);
  const drawn = [look, times.at(-1), ...lines.map(({ label }) => label)].join();
  useLayoutEffect(() => plot.current?.setData([times, ...lines.map(({ values }) => values)]), [drawn]);

  const at = hovered ?? times.length - 1;
  return (
    <figure class="chart">
      <figcaption>
        {title}
        {hovered !== null && <span class="muted">{clock(times[at] ?? 0)}</span>}
      </figcaption>
      <div ref={frame} class="plot" aria-hidden="true" />
      <ul class="readings">
        {lines.map(({ label, colour, values }, index) => (
          <li key={index}>
            <span class="swatch" style={{ background: colour }} />
            <span class="clipped" title={label}>
              {label}
            </span>
            <b>{values[at] == null ? NOTHING : scale.format(values[at])}</b>
          </li>
        ))}
      </ul>
    </figure>
  );
}
