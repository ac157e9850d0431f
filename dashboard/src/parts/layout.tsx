// The boxes that pages are made of.

import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { Icon } from "./icon";

interface CardProps {
  title: ComponentChildren;
  /** Stands at the other end of the title's line. */
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, aside, children }: CardProps): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export function Stats({ children }: { children: ComponentChildren }): VNode {
  return <dl class="stats">{children}</dl>;
}

interface StatProps {
  label: string;
  value: ComponentChildren;
  note?: ComponentChildren;
  isAlarming?: boolean;
}

export function Stat({ label, value, note, isAlarming }: StatProps): VNode {
  return (
    <div>
      <dt>{label}</dt>
      <dd class={isAlarming ? "value alarming" : "value"}>{value}</dd>
      {note && <dd class="note">{note}</dd>}
    </div>
  );
}

/** A heading that starts with `>` is that of a column of numbers. On a narrow screen the table scrolls sideways. */
export function Table({
  label,
  columns,
  children,
}: {
  label: string;
  columns: string[];
  children: ComponentChildren;
}): VNode {
  return (
    <div class="table" tabIndex={0} role="group" aria-label={label}>
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column} scope="col" class={column.startsWith(">") ? "number" : undefined}>
                {column.replace(/^>/, "")}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export function Pairs({ pairs }: { pairs: [string, ComponentChildren][] }): VNode {
  return (
    <dl class="pairs">
      {pairs.map(([key, value]) => (
        <div key={key}>
          <dt>{key}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Copyable({ text, label }: { text: string; label: string }): VNode {
  const [isCopied, setCopied] = useState(false);
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  // Only a secure page has a clipboard.
  return (
    <span class="copyable">
      <code>{text}</code>
      {isSecureContext && (
        <button type="button" class="quiet square small" onClick={copy} aria-label={`Copy ${label}`}>
          <Icon name={isCopied ? "check" : "copy"} />
        </button>
      )}
    </span>
  );
}

/** The first `step` items, and a button for more if there are any. */
export function useFirst<T>(items: T[], step: number): [T[], VNode | null] {
  const [shown, setShown] = useState(step);
  const more = (
    <button class="more" onClick={() => setShown(shown + step)}>
      Show more ({items.length - shown} left)
    </button>
  );
  return [items.slice(0, shown), items.length > shown ? more : null];
}

/** A ref for an element, and that element's width. */
export function useWidth(): [{ current: HTMLDivElement | null }, number] {
  const [element, [width, setWidth]] = [useRef<HTMLDivElement>(null), useState(0)];
  useLayoutEffect(() => {
    const measure = (): void => setWidth(element.current?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    observer.observe(element.current!);
    measure();
    return () => observer.disconnect();
  }, []);
  return [element, width];
}
