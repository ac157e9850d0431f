// Uploads packages, and picks one.

import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { request } from "../../api/client";
import { useAction } from "../../api/hooks";
import type { Package, Uploaded } from "../../api/shapes";
import { bytes, moment } from "../../format";
import { ActionDialog } from "../../parts/forms";
import { Icon } from "../../parts/icon";
import { Card, useFirst } from "../../parts/layout";
import { Problem, Waiting } from "../../parts/states";

export const pathOf = (file: Package): string => `jars/${encodeURIComponent(file.id)}`;

interface Props {
  packages: Package[];
  chosen?: Package;
  choose: (id: string) => void;
}

export function PackagePicker({ packages, chosen, choose }: Props): VNode {
  const [doomed, setDoomed] = useState<Package | null>(null);
  const [shown, more] = useFirst(packages, 8);
  return (
    <Card title="Package">
      <Dropzone onUploaded={choose} />
      <div class="packages" role="radiogroup" aria-label="Uploaded packages">
        {shown.map((file) => (
          <div key={file.id} class="package">
            <label>
              <input type="radio" name="package" checked={file === chosen} onChange={() => choose(file.id)} />
              <b class="clipped">{file.name}</b>
              <small>
                {bytes(file.size)} · {moment(file.uploaded)}
              </small>
            </label>
            <button class="quiet square" aria-label={`Delete ${file.name}`} onClick={() => setDoomed(file)}>
              <Icon name="trash" />
            </button>
          </div>
        ))}
      </div>
      {more}
      {doomed && (
        <ActionDialog
          title="Delete the package?"
          verb="Delete"
          isDestructive
          act={() => request("DELETE", pathOf(doomed)).then(() => null)}
          onClose={() => setDoomed(null)}
        >
          <p>
            Jobs that run <b>{doomed.name}</b> are not disturbed.
          </p>
        </ActionDialog>
      )}
    </Card>
  );
}

function Dropzone({ onUploaded }: { onUploaded: (id: string) => void }): VNode {
  const { isBusy, error, run } = useAction<void>();
  const [isTarget, setTarget] = useState(false);
  const upload = (input: HTMLInputElement): void => {
    const [file, body] = [input.files?.[0], new FormData()];
    setTarget(false);
    if (!file) return;
    body.set("jarfile", file);
    // So that the same file can be chosen again, once it has been rebuilt.
    input.value = "";
    run(async () => {
      const { filename } = await request<Uploaded>("POST", "jars/upload", { body });
      onUploaded(filename.slice(filename.lastIndexOf("/") + 1));
    });
  };
  // The input covers the zone, and takes a dropped file by itself.
  return (
    <>
      <div class={isTarget ? "dropzone target" : "dropzone"}>
        <input
          type="file"
          accept=".wasm"
          aria-label="Upload a .wasm file"
          onChange={(event) => upload(event.currentTarget)}
          onDragEnter={() => setTarget(true)}
          onDragLeave={() => setTarget(false)}
        />
        {isBusy ? (
          <Waiting>Uploading and compiling</Waiting>
        ) : (
          <>
            <Icon name="upload" />
            <b>Drop a .wasm file here, or choose one</b>
            <small>
              <code>tidemill build</code> makes it
            </small>
          </>
        )}
      </div>
      <Problem error={error} />
    </>
  );
}
