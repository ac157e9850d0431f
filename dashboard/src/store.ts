// Values that outlive a page, and that components can watch.

import { useLayoutEffect, useState } from "preact/hooks";

export class Store<T> {
  #watchers = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of [...this.#watchers]) watcher(value);
  }

  /** Returns what ends the watch. */
  watch(watcher: (value: T) => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);
  useLayoutEffect(() => store.watch(setSeen), [store]);
  return store.value;
}

type Shelf = "localStorage" | "sessionStorage";

/** A browser may refuse a page its storage. Then nothing is remembered. */
export function recall(shelf: Shelf, key: string): string | null {
  try {
    return window[shelf].getItem(`tidemill.${key}`);
  } catch {
    return null;
  }
}

export function remember(shelf: Shelf, key: string, value: string | null): void {
  try {
    if (value === null) window[shelf].removeItem(`tidemill.${key}`);
    else window[shelf].setItem(`tidemill.${key}`, value);
  } catch {
    // See `recall`.
  }
}
