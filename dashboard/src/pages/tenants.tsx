// What each tenant uses, against its quotas.

import type { VNode } from "preact";
import { SLOWLY, usePoll } from "../api/hooks";
import type { Usage } from "../api/shapes";
import { bytes, duration, whole } from "../format";
import { Meter } from "../parts/figures";
import { Card, Pairs } from "../parts/layout";
import { Loaded } from "../parts/states";
import { useTitle } from "../route";

export function TenantsPage(): VNode {
  useTitle("Tenants");
  // Each answer measures the tenants' checkpoint folders.
  const usage = usePoll<Usage>("usage", SLOWLY);
  return (
    <>
      <div class="heading">
        <h1>Tenants</h1>
      </div>
      <Loaded from={usage}>
        {({ tenants }) => (
          <>
            {tenants.every(({ tenant }) => !tenant) && (
              <p class="muted">
                This cluster has no tenants, so whoever can reach it may do anything. To give teams their own tokens and
                quotas, set <code>security.tenants-file</code> and run <code>tidemill tenant add NAME</code>.
              </p>
            )}
            <div class="tiles">
              {tenants.map((usage) => (
                <Tenant key={usage.tenant} usage={usage} />
              ))}
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}

function Tenant({ usage }: { usage: Usage["tenants"][number] }): VNode {
  const { quotas, "checkpoint-bytes": stored } = usage;
  return (
    <Card title={usage.tenant ?? "Jobs of no tenant"}>
      <div class="quotas">
        <Meter label="Slots" used={usage.slots} limit={quotas.slots} format={whole} />
        <Meter label="Jobs" used={usage.jobs} limit={quotas.jobs} format={whole} />
        <Meter label="Packages" used={usage["package-bytes"]} limit={quotas["package-bytes"]} format={bytes} />
        {stored == null ? (
          <p class="alarming">Its checkpoint storage cannot be reached.</p>
        ) : (
          <Meter label="Checkpoints" used={stored} limit={quotas["checkpoint-bytes"]} format={bytes} />
        )}
      </div>
      <Pairs
        pairs={[
          ["Memory", `${bytes(usage["memory-bytes"])} now, ${bytes(usage["peak-memory-bytes"])} at most`],
          ["CPU time", duration(usage["cpu-seconds"] * 1000)],
          ["Read", bytes(usage["bytes-read"])],
          ["Exchanged", bytes(usage["bytes-exchanged"])],
          ["Written", bytes(usage["bytes-written"])],
        ]}
      />
    </Card>
  );
}
