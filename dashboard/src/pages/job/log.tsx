// What the job prints, as it comes.

import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { request } from "../../api/client";
import { useRepeated } from "../../api/hooks";
import type { LogPage } from "../../api/shapes";
import { whole } from "../../format";
import { Card } from "../../parts/layout";
import { Empty, Loaded } from "../../parts/states";

const KEPT_LINES = 2000;
const LONGEST_LINE = 4000;
const PAUSE = 1000;
/** The most pages that are read before the next pause. */
const PAGES = 20;
const STREAMS = { stdout: "Output", stderr: "Errors", notice: "Notices" };

interface Line {
  number: number;
  stream: string;
  text: string;
}

interface Log {
  lines: Line[];
  next?: string;
}

async function readOn(job: string, signal: AbortSignal, log: Log = { lines: [] }): Promise<Log> {
  for (let pages = 0; pages < PAGES; pages++) {
    const page = await request<LogPage>("GET", `jobs/${job}/log${log.next ? `?from=${log.next}` : ""}`, { signal });
    if (!page.entries.length) break;
    const gap = page.gap ? [{ stream: "notice", text: "Some lines were dropped here for lack of room.\n" }] : [];
    let number = log.lines.at(-1)?.number ?? 0;
    const lines = [...gap, ...page.entries].flatMap(({ stream, text }) => {
      const shorten = (line: string): string => (line.length > LONGEST_LINE ? `${line.slice(0, LONGEST_LINE)}…` : line);
      return text
        .replace(/\n$/, "")
        .split("\n")
        .map((line) => ({ number: ++number, stream, text: shorten(line) }));
    });
    log = { lines: log.lines.concat(lines).slice(-KEPT_LINES), next: page.next };
  }
  return log;
}

export function LogTab({ job }: { job: string }): VNode {
  const log = useRepeated<Log>(job, PAUSE, (signal, before) => readOn(job, signal, before));
  return (
    <Loaded from={log}>
      {({ lines }) =>
        lines.length ? (
          <Lines latest={lines} />
        ) : (
          <Empty icon="lines" title="The job has printed nothing">
            <p>Its standard output and error appear here, with what Tidemill has to say about it.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}

function Lines({ latest }: { latest: Line[] }): VNode {
  const [filter, setFilter] = useState("");
  const [stream, setStream] = useState("");
  // While the reader has scrolled up, the lines stand still.
  const [frozen, freeze] = useState<Line[] | null>(null);
  const lines = frozen ?? latest;
  const shown = lines.filter(
    (line) => (!stream || line.stream === stream) && line.text.toLowerCase().includes(filter.toLowerCase()),
  );

  const pane = useRef<HTMLDivElement>(null);
  useLayoutEffect(
    () => void (frozen || pane.current?.scrollTo(0, pane.current.scrollHeight)),
    [lines, frozen, filter, stream],
  );
  const onScroll = (): void => {
    const { scrollHeight, scrollTop, clientHeight } = pane.current!;
    freeze(scrollHeight - scrollTop - clientHeight < 8 ? null : lines);
  };

  const controls = (
    <div class="buttons">
      {frozen && <button onClick={() => freeze(null)}>Follow the end</button>}
      <select aria-label="Stream" onChange={(event) => setStream(event.currentTarget.value)}>
        <option value="">All streams</option>
        {Object.entries(STREAMS).map(([name, label]) => (
          <option key={name} value={name}>
            {label}
          </option>
        ))}
      </select>
      <input
        type="search"
        aria-label="Filter lines"
        placeholder="Filter"
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
    </div>
  );
  return (
    <Card title={lines.length < KEPT_LINES ? "Log" : `The last ${whole(KEPT_LINES)} lines`} aside={controls}>
      <div ref={pane} class="log" role="log" aria-live="off" aria-label="Lines" tabIndex={0} onScroll={onScroll}>
        {shown.map((line) => (
          <div key={line.number} class={line.stream} data-number={line.number}>
            {line.text}
          </div>
        ))}
        {!shown.length && <p class="muted">No line matches.</p>}
      </div>
    </Card>
  );
}
