// Pages are told apart by the fragment, so that they clash with no REST route and work under any proxy's prefix.

import { useEffect } from "preact/hooks";
import { Store, useStore } from "./store";

export interface Route {
  path: string[];
  query: URLSearchParams;
}

const fragment = new Store(location.hash);
addEventListener("hashchange", () => fragment.set(location.hash));

export function useRoute(): Route {
  const [path = "", query] = useStore(fragment).replace(/^#/, "").split("?", 2);
  return { path: path.split("/").filter(Boolean), query: new URLSearchParams(query) };
}

export function link(path: string, query: Record<string, string | null | undefined> = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export function useTitle(title: string): void {
  useEffect(() => void (document.title = `${title} · Tidemill`), [title]);
}
