// A flame graph, with callers above what they call, and the functions that take the most time themselves.

import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { FlameGraph } from "../../api/shapes";
import { percent, plural, sum } from "../../format";
import { Bar } from "../../parts/figures";
import { Card, Table } from "../../parts/layout";

type Frame = FlameGraph["data"];

/** A frame in its place. `left` and `width` are shares of the graph's width. */
interface Box {
  frame: Frame;
  /** From the root down to the frame. */
  stack: Frame[];
  left: number;
  width: number;
}

const ROW = 22;
const NARROWEST = 0.002;
const HOTTEST = 8;
/** Frames of Rust's own libraries and of the SDK, which are drawn paler than the job's. */
const PLUMBING = /^[<&]*(core|alloc|std|tidemill|wit_bindgen|dlmalloc)::|^(tidemill:job|__|cabi_|root$)/;

/** The frames above `focus` span the whole width, and those below it share it. */
function boxesOf(focus: Frame[]): Box[] {
  const boxes = focus.map((frame, depth) => ({ frame, stack: focus.slice(0, depth + 1), left: 0, width: 1 }));
  const whole = focus.at(-1)!.value;
  const descend = ({ frame, stack, left }: Box): void => {
    for (const child of frame.children.toSorted((a, b) => b.value - a.value)) {
      const box = { frame: child, stack: [...stack, child], left, width: child.value / whole };
      if (box.width < NARROWEST) break;
      boxes.push(box);
      descend(box);
      left += box.width;
    }
  };
  descend(boxes.at(-1)!);
  return boxes;
}

/** In a Rust job, a function without a module is the C library's or WASI's. */
const isRust = ({ name, children }: Frame): boolean =>
  name.startsWith("tidemill::") || name.startsWith("<tidemill::") || children.some(isRust);
const isPlumbing = (name: string, inRust: boolean): boolean => PLUMBING.test(name) || (inRust && !name.includes("::"));

/** By the samples in each function itself. What a library does goes to the call by which the job's code entered it. */
function hottest(root: Frame, inRust: boolean): [string, number][] {
  const samples = new Map<string, number>();
  const visit = ({ name, value, children }: Frame, caller?: string, entry?: string): void => {
    const isOwn = !isPlumbing(name, inRust);
    const call = isOwn ? undefined : (entry ?? (caller && `${name}, from ${caller}`));
    samples.set(call ?? name, (samples.get(call ?? name) ?? 0) + value - sum(children.map((child) => child.value)));
    for (const child of children) visit(child, isOwn ? name : undefined, call);
  };
  for (const child of root.children) visit(child);
  return [...samples]
    .filter(([, count]) => count > 0)
    .sort((a, b) => b[1] - a[1])
    .slice(0, HOTTEST);
}

/** The same for a function wherever it appears. */
const hueOf = (name: string): number =>
  14 + ([...name].reduce((hash, it) => (hash * 31 + it.charCodeAt(0)) % 997, 0) % 34);

function neighbour(boxes: Box[], from: Box, key: string): Box | undefined {
  const row = boxes.filter(({ stack }) => stack.length === from.stack.length);
  if (key === "ArrowLeft" || key === "ArrowRight") return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  if (key === "ArrowUp") return boxes.find(({ frame }) => frame === from.stack.at(-2));
  return key === "ArrowDown" ? boxes.find(({ stack }) => stack.at(-2) === from.frame) : undefined;
}

export function Flames({ root, chain }: { root: Frame; chain: string }): VNode {
  const [focus, zoom] = useState([root]);
  const [pointed, point] = useState(root);
  const [search, setSearch] = useState("");
  const boxes = useMemo(() => boxesOf(focus), [focus]);
  const inRust = useMemo(() => isRust(root), [root]);
  const top = useMemo(() => hottest(root, inRust), [root]);
  const depth = boxes.reduce((deepest, { stack }) => Math.max(deepest, stack.length), 0);
  const current = boxes.find(({ frame }) => frame === pointed) ?? boxes[0]!;
  const nameOf = (frame: Frame): string => (frame === root ? "All samples" : frame.name);

  const move = (event: KeyboardEvent): void => {
    const next = neighbour(boxes, current, event.key);
    if (!next) return;
    event.preventDefault();
    ((event.currentTarget as HTMLElement).children[boxes.indexOf(next)] as HTMLElement).focus();
  };
  const look = ({ name }: Frame): string => {
    if (search) return name.toLowerCase().includes(search.toLowerCase()) ? "found" : "plumbing";
    return isPlumbing(name, inRust) ? "plumbing" : "";
  };
  const controls = (
    <div class="buttons">
      {focus.length > 1 && <button onClick={() => zoom([root])}>Zoom out</button>}
      <input
        type="search"
        aria-label="Find a function"
        placeholder="Find a function"
        value={search}
        onInput={(event) => setSearch(event.currentTarget.value)}
      />
    </div>
  );
  return (
    <>
      <Card title={`Flame graph of ${chain}`} aside={controls}>
        <div
          class="flames"
          role="group"
          aria-label="Frames. Arrow keys move, and Enter zooms"
          style={{ height: `${depth * ROW}px` }}
          onKeyDown={move}
        >
          {boxes.map((box, index) => (
            <button
              key={index}
              class={look(box.frame)}
              tabIndex={box === current ? 0 : -1}
              style={{
                left: `${box.left * 100}%`,
                width: `${box.width * 100}%`,
                top: `${(box.stack.length - 1) * ROW}px`,
                "--hue": String(hueOf(box.frame.name)),
              }}
              onClick={() => zoom(box.stack)}
              onFocus={() => point(box.frame)}
              onPointerEnter={() => point(box.frame)}
            >
              {nameOf(box.frame)}
            </button>
          ))}
        </div>
        {!inRust && (
          <p class="muted">
            For a Python or TypeScript job these are the interpreter's functions, not the job's. A stripped Rust job has
            no names.
          </p>
        )}
        <p class="pointed">
          <b>{percent(current.frame.value / root.value)}</b>
          <span class="muted">{plural(current.frame.value, "sample")}</span>
          <code class="clipped">{nameOf(current.frame)}</code>
        </p>
      </Card>
      <Card title="Hottest functions">
        <Table label="Hottest functions" columns={["Function", "Share of the samples"]}>
          {top.map(([name, samples]) => (
            <tr key={name}>
              <td class="name">
                <code>{name}</code>
              </td>
              <td>
                <span class="gauge">
                  <Bar share={samples / root.value} tone="busy" />
                  <span>{percent(samples / root.value)}</span>
                </span>
              </td>
            </tr>
          ))}
        </Table>
      </Card>
    </>
  );
}
