// The frame around all pages: who is signed in, the navigation, and which page is shown.

import type { VNode } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { isLockedOut, isReachable, signOut, token } from "./api/client";
import { ONCE, usePoll } from "./api/hooks";
import type { Identity, ServerConfig } from "./api/shapes";
import { ClusterPage } from "./pages/cluster";
import { JobPage } from "./pages/job/page";
import { JobsPage } from "./pages/jobs";
import { SignInPage } from "./pages/sign-in";
import { SubmitPage } from "./pages/submit/page";
import { TenantsPage } from "./pages/tenants";
import { Icon } from "./parts/icon";
import { Empty, Loaded, Problem } from "./parts/states";
import { link, type Route, useRoute } from "./route";
import { useStore } from "./store";
import { switchTheme, theme } from "./theme";

export function App(): VNode {
  const signedInWith = useStore(token);
  return useStore(isLockedOut) ? <SignInPage /> : <Shell key={signedInWith} />;
}

function Shell(): VNode {
  const route = useRoute();
  const identity = usePoll<Identity>("whoami", ONCE);
  const config = usePoll<ServerConfig>(identity.data ? "config" : null, ONCE);
  const canSubmit = config.data?.features["web-submit"] ?? false;
  const [section = "jobs", subject] = route.path;

  // As a page load would, so that the keyboard and screen readers start at the new page.
  const main = useRef<HTMLElement>(null);
  const place = `${section}/${subject}`;
  const shown = useRef(place);
  useEffect(() => {
    if (shown.current === place) return;
    shown.current = place;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  const sections = ["Jobs", "Cluster", "Tenants", ...(canSubmit ? ["Submit"] : [])];
  return (
    <>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the page
      </button>
      <header class="top">
        <a class="brand" href={link("jobs")}>
          <img src="assets/icon.svg" alt="" width="26" height="26" />
          Tidemill
        </a>
        <nav aria-label="Sections">
          {sections.map((name) => (
            <a key={name} href={link(name.toLowerCase())} aria-current={name.toLowerCase() === section && "page"}>
              {name}
            </a>
          ))}
        </nav>
        <Account identity={identity.data} />
      </header>
      {!useStore(isReachable) && (
        <p class="offline" role="alert">
          The JobManager does not answer, so this page may be out of date. Trying again.
        </p>
      )}
      <main ref={main} tabIndex={-1}>
        <Loaded from={identity.error ? { error: identity.error } : config}>
          {() => <Page key={place} route={route} isAdmin={identity.data?.admin ?? false} canSubmit={canSubmit} />}
        </Loaded>
      </main>
      <footer>
        <span>Tidemill {config.data?.["tidemill-version"]}</span>
        <a href="assets/licenses.txt">Licences</a>
      </footer>
    </>
  );
}

function Account({ identity }: { identity?: Identity }): VNode {
  const other = useStore(theme) === "dark" ? "light" : "dark";
  return (
    <div class="account">
      {identity?.tenant && (
        <>
          <span class="who">
            {identity.tenant}
            {identity.admin && <span class="tag">admin</span>}
          </span>
          <button class="quiet" onClick={signOut}>
            Sign out
          </button>
        </>
      )}
      <button class="quiet square" onClick={switchTheme} aria-label={`Use the ${other} theme`}>
        <Icon name={other} />
      </button>
    </div>
  );
}

function Page({ route, isAdmin, canSubmit }: { route: Route; isAdmin: boolean; canSubmit: boolean }): VNode {
  const [fault] = useErrorBoundary();
  if (fault) return <Problem error={new Error(`this page could not be drawn (${fault}). Try reloading it`)} />;

  const [section = "jobs", id, tab = "overview"] = route.path;
  if (section === "jobs" && !id) return <JobsPage canSubmit={canSubmit} />;
  if (section === "jobs" && id && /^[0-9a-f]{32}$/i.test(id)) {
    return <JobPage id={id} tab={tab} chain={route.query.get("chain")} canSubmit={canSubmit} />;
  }
  if (section === "cluster") return <ClusterPage isAdmin={isAdmin} />;
  if (section === "tenants") return <TenantsPage />;
  if (section === "submit" && canSubmit) return <SubmitPage savepoint={route.query.get("savepoint") ?? ""} />;
  return (
    <Empty icon="search" title="There is no such page">
      <a href={link("jobs")}>See all jobs</a>
    </Empty>
  );
}
