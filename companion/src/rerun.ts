/** Keeps a running cell from being run again, which would erase its output and its Stop. */

import { Notification } from "@jupyterlab/apputils";
import { CodeCell } from "@jupyterlab/cells";

import { noteRun } from "./controls";
import type { Follower } from "./follower";

const NOTICE_MS = 8000;

/** No command can be replaced and no signal can refuse, but every way to run a cell ends here. */
export function guardRunningCells(followers: Set<Follower>): void {
  const usual = CodeCell.execute;
  let batch: CodeCell[] = [];
  let notice = "";

  CodeCell.execute = async (cell, context, metadata) => {
    noteRun();
    const follower = [...followers].find(({ panel }) => panel.sessionContext === context);
    const running = follower?.runningCells();
    if (!running?.size) return usual(cell, context, metadata);
    // Run All comes here for all its cells at once. Leaving out just one would give another result.
    const together = batch;
    together.push(cell);
    await Promise.resolve();
    if (batch === together) batch = [];
    if (!together.some(({ model }) => running.has(model.id))) return usual(cell, context, metadata);
    if (cell === together[0]) {
      const text =
        together.length > 1
          ? "Nothing was run, since one of these cells is still running. Stop it, or let it end."
          : "This cell is still running. To run it again, stop it or let it end.";
      if (notice) Notification.dismiss(notice);
      notice = Notification.info(text, { autoClose: NOTICE_MS });
    }
    throw new Error("Canceled"); // JupyterLab takes this word for a cell that did not run.
  };
}
