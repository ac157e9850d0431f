import { recall, remember, Store } from "./store";

type Theme = "light" | "dark";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const ofSystem = (): Theme => (systemIsDark.matches ? "dark" : "light");

function chosen(): Theme {
  const stored = recall("localStorage", "theme");
  return stored === "light" || stored === "dark" ? stored : ofSystem();
}

export const theme = new Store(chosen());

/** Switching back to the system's theme follows the system again. */
export function switchTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  remember("localStorage", "theme", next === ofSystem() ? null : next);
  theme.set(next);
}

const apply = (name: Theme): string => (document.documentElement.style.colorScheme = name);
apply(theme.value);
theme.watch(apply);
systemIsDark.addEventListener("change", () => theme.set(chosen()));
