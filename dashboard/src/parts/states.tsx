// What stands in the place of content that is on its way, missing or refused.

import type { ComponentChildren, VNode } from "preact";
import type { Polled } from "../api/hooks";
import { Icon, type IconName } from "./icon";

/** The server's errors are written to follow "error: ". */
export function sentence(text: string): string {
  const capital = /^[a-z]+ /.test(text) ? text.charAt(0).toUpperCase() + text.slice(1) : text;
  return /[a-z0-9)]$/i.test(capital) && !/\n|\/\S*$/.test(capital) ? `${capital}.` : capital;
}

export function Problem({ error }: { error?: Error }): VNode | null {
  if (!error) return null;
  return (
    <div class="problem" role="alert">
      <Icon name="alert" />
      <p>{sentence(error.message)}</p>
    </div>
  );
}

export function Waiting({ children = "Loading" }: { children?: ComponentChildren }): VNode {
  return (
    <p class="waiting" role="status">
      <span class="spinner" />
      {children}
    </p>
  );
}

export function Empty({
  icon,
  title,
  children,
}: {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Loaded<T>({ from, children }: { from: Polled<T>; children: (data: T) => ComponentChildren }): VNode {
  if (from.data !== undefined) return <>{children(from.data)}</>;
  return from.error ? <Problem error={from.error} /> : <Waiting />;
}
