/** Runs the kernel's errands in one notebook. `jupyter/companion/page.py` is the other half. */

import { PageConfig } from "@jupyterlab/coreutils";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import type { JSONObject } from "@lumino/coreutils";

import { type Change, change, MARKS } from "./changing";
import type { Follower } from "./follower";
import { PROTOCOL } from "./protocol";
import { type Choice, describeCells } from "./reading";

const RING = "truffle_ring";
/** The kernel waits 5 s for an answer. A slower save goes on after it. */
const SAVE_MS = 3000;

type Errand = Change | ({ action: "read" } & Choice);

export type PageRequest =
  | { type: "take"; errand: string }
  | { type: "done"; errand: string; answer: JSONObject }
  | { type: "leaving" };

export function serveKernel(follower: Follower, notebooks: INotebookTracker): void {
  const { panel } = follower;
  const { sessionContext } = panel;

  let saving = Promise.resolve(true);
  /** So that a reload keeps the change. One at a time, or a save takes another for a conflict. */
  const save = (): Promise<boolean> => {
    const { context } = panel;
    if (context.model.collaborative) return Promise.resolve(true); // The server has the change.
    if (!context.contentsModel?.writable) return Promise.resolve(false);
    saving = saving
      .then(() => context.save())
      .then(
        () => true,
        () => false,
      );
    return Promise.race([saving, new Promise<boolean>((go) => setTimeout(go, SAVE_MS, false))]);
  };

  const perform = async (errand: Errand): Promise<object> => {
    const { model } = panel.context;
    if (errand.action !== "read") {
      const outcome = change(model, errand);
      return "refused" in outcome ? outcome : { ...outcome, unsaved: !(await save()) };
    }
    return {
      path: pathOf(panel),
      open: notebooks.filter(() => true).map(pathOf),
      cells: describeCells(model, errand),
      marks: (model.getMetadata(MARKS) as unknown) ?? [],
    };
  };

  const fetchErrand = async (errand: string) => {
    const { link } = follower;
    const reply = await link?.ask<{ errand?: Errand }>({ type: "take", errand });
    if (!reply?.errand) return; // Another page has it, or the kernel has given up.
    let answer;
    try {
      answer = await perform(reply.errand);
    } catch (error) {
      answer = { error: String(error) };
    }
    await link?.ask({ type: "done", errand, answer: answer as JSONObject });
  };

  const hear = (_: unknown, { header, content }: KernelMessage.IMessage) => {
    if ((header.msg_type as string) !== RING || panel.isDisposed) return;
    const { errand, pages } = content as unknown as { errand: string; pages: string[] };
    if (pages.includes(follower.link?.kernel.clientId ?? "")) void fetchErrand(errand);
  };

  const signed = new WeakSet<Kernel.IKernelConnection>();
  const signRequests = () => {
    const kernel = sessionContext.session?.kernel;
    if (!kernel || signed.has(kernel)) return;
    signed.add(kernel);
    // In the request itself: a greeting would be lost on a kernel that has yet to load us.
    const usual = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      const notebook = sessionContext.session?.id ?? "";
      const page = { protocol: PROTOCOL, notebook, path: pathOf(panel) };
      return usual(content, disposeOnDone, { ...metadata, truffle_page: page });
    };
  };

  const leave = () => {
    if (follower.mayHaveRuns) void follower.link?.ask({ type: "leaving" });
  };

  signRequests();
  sessionContext.kernelChanged.connect(signRequests);
  sessionContext.iopubMessage.connect(hear);
  window.addEventListener("pagehide", leave);
  panel.disposed.connect(() => {
    leave();
    window.removeEventListener("pagehide", leave);
    sessionContext.kernelChanged.disconnect(signRequests);
    sessionContext.iopubMessage.disconnect(hear);
  });
}

function pathOf({ context }: NotebookPanel): string {
  return `${PageConfig.getOption("serverRoot")}/${context.localPath}`;
}
