/** Changes one cell. Nothing is awaited, so no keystroke comes between the check and the change. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { ICell, IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";

import { isCode } from "./reading";

export const MARKS = "truffle_changes";
/** The server drops the connection of a page that sends 10 MB at once. */
const MAX_KEPT_BYTES = 8_000_000;

interface Shown {
  outputs: IOutput[];
  count: number | null;
  trusted: boolean;
}

export type Change = { id: string; mark?: string; unmark?: string } & (
  | { action: "insert"; after: string | null; cell: ICell }
  | { action: "replace"; expect: string; source: string }
  | { action: "delete"; expect: string }
  | ({ action: "show"; expect: string; expectCount?: number | null } & Shown)
);

/** `back` is the change that takes this one back, if it is not too large to send. */
type Outcome =
  { refused: "missing" | "present" | "changed" | "run" | "locked" } | { back?: Change };

export function change(notebook: INotebookModel, asked: Change): Outcome {
  const outcome = apply(notebook, asked);
  if ("refused" in outcome) return outcome;
  if (asked.mark ?? asked.unmark) {
    const before = notebook.getMetadata(MARKS) as unknown;
    const marks = (Array.isArray(before) ? (before as string[]) : []).filter(
      (each) => each !== asked.mark && each !== asked.unmark,
    );
    if (asked.mark) marks.push(asked.mark);
    if (marks.length) notebook.setMetadata(MARKS, marks);
    else notebook.deleteMetadata(MARKS);
  }
  const { back } = outcome;
  if (fits(back)) return outcome;
  if (back?.action !== "insert") return {};
  const bare = { ...back, cell: { ...back.cell, outputs: [] } };
  return fits(bare) ? { back: bare } : {};
}

function fits(back?: Change): boolean {
  return new Blob([JSON.stringify(back)]).size <= MAX_KEPT_BYTES;
}

function apply(notebook: INotebookModel, asked: Change): Outcome {
  const { id } = asked;
  const cells = [...notebook.cells];
  const place = cells.findIndex((cell) => cell.id === id);
  const cell = cells[place];
  if (asked.action === "insert") {
    if (cell) return { refused: "present" };
    const before = cells.findIndex((each) => each.id === asked.after);
    // If its neighbour has gone since, the cell is better at the end than lost.
    const at = before < 0 && asked.after !== null ? cells.length : before + 1;
    const added = notebook.sharedModel.insertCell(at, { ...asked.cell, id });
    return { back: { action: "delete", id, expect: added.getSource() } };
  }
  if (!cell) return { refused: "missing" };
  if (cell.sharedModel.getSource() !== asked.expect) return { refused: "changed" };
  if (asked.action === "show") return isCode(cell) ? show(cell, asked) : { refused: "changed" };
  if (isLocked(cell, asked.action)) return { refused: "locked" };
  if (asked.action === "replace") {
    cell.sharedModel.setSource(asked.source);
    return { back: { action: "replace", id, expect: asked.source, source: asked.expect } };
  }
  const saved = cell.toJSON();
  notebook.sharedModel.deleteCell(place);
  return { back: { action: "insert", id, after: cells[place - 1]?.id ?? null, cell: saved } };
}

function isLocked(cell: ICellModel, action: "replace" | "delete"): boolean {
  const forbids = (key: string) => cell.getMetadata(key) === false;
  return forbids("editable") || (action === "delete" && forbids("deletable"));
}

function show(cell: ICodeCellModel, asked: Change & { action: "show" }): Outcome {
  const { id, expect, expectCount, count } = asked;
  if (expectCount !== undefined && cell.executionCount !== expectCount) return { refused: "run" };
  const { executionCount, trusted } = cell;
  const before = { outputs: cell.outputs.toJSON(), count: executionCount, trusted };
  cell.outputs.clear(false);
  cell.trusted = asked.trusted; // Only now, or what came from the file would be drawn as trusted.
  cell.sharedModel.updateOutputs(0, cell.sharedModel.outputs.length, asked.outputs);
  if (expectCount === undefined && cell.executionState !== "running") {
    // As a run does, or JupyterLab would mark the cell as edited since it last ran.
    cell.executionCount = null;
    cell.executionState = "running";
    cell.executionState = "idle";
  }
  cell.executionCount = count;
  return { back: { action: "show", id, expect, expectCount: count, ...before } };
}
