import type { VNode } from "preact";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

const PATHS = {
  alert: "M12 4 2.8 20h18.4zM12 10v4.5M12 17.3v.2",
  check: `${RING}M8 12.3l2.8 2.8 5.2-5.6`,
  clock: `${RING}M12 7v5l3.2 2`,
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: `${RING}M9 9l6 6M15 9l-6 6`,
  dark: "M20 14.5A8.5 8.5 0 1 1 9.5 4 6.8 6.8 0 0 0 20 14.5",
  flame: "M12 3c.5 4 6 6 6 11.5a6 6 0 0 1-12 0c0-2 1-3.5 2-4.5.5 1.5 1 2 2 2.5C9.5 9 10 5.5 12 3",
  funnel: "M3.5 5h17L14 13v6l-4 2v-8z",
  light:
    "M12 8a4 4 0 1 0 0 8a4 4 0 0 0 0-8M12 2.5v2M12 19.5v2M2.5 12h2M19.5 12h2M5.3 5.3l1.4 1.4M17.3 17.3l1.4 1.4M5.3 18.7l1.4-1.4M17.3 6.7l1.4-1.4",
  lines: "M4 6h16M4 12h16M4 18h10",
  minus: "M5 12h14",
  pause: `${RING}M10 9v6M14 9v6`,
  play: "M7 4.5v15L19.5 12z",
  plus: "M5 12h14M12 5v14",
  save: "M6 3.5h12v17l-6-4.5-6 4.5z",
  scale: "M14 4h6v6M10 20H4v-6M20 4l-6.5 6.5M4 20l6.5-6.5",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M15.5 15.5 20.5 20.5",
  server: "M4 4h16v7H4zM4 13h16v7H4zM7.5 7.5h.2M7.5 16.5h.2",
  stop: "M6 6h12v12H6z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
  wave: "M2.5 9q2.4-3 4.75 0T12 9t4.75 0 4.75 0M2.5 15q2.4-3 4.75 0T12 15t4.75 0 4.75 0",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
