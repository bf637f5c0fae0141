/** Changes one cell. Nothing is awaited, so no keystroke comes between the check and the change. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { ICell, IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";

import { isCode } from "./reading";

export const MARKS = "truffle_changes";
/** The server drops the connection of a page that sends 10 MB at once. */
const MAX_KEPT_BYTES = 8_000_000;
/** Metadata. On a text cell, `trusted` would spoil the signature that a save gives the notebook. */
const ONLY_FOR_CODE = ["trusted", "collapsed", "scrolled", "execution"];

interface Shown {
  outputs: IOutput[];
  count: number | null;
  trusted: boolean;
}

export type Change = { id: string; mark?: string; unmark?: string } & (
  | { action: "insert"; after: string | null; orAfter?: string[]; cell: ICell }
  | { action: "convert"; expect: string; expectKind: string; cell: ICell }
  | { action: "replace"; expect: string; source: string }
  | { action: "delete"; expect: string }
  | ({ action: "show"; expect: string; expectCount?: number | null } & Shown)
);

/**
 * `back` is the change that takes this one back, if it is not too large to send.
 * It is `bare` if it had to leave out the cell's outputs.
 */
type Outcome =
  | { refused: "missing" | "present" | "changed" | "run" | "locked" }
  | { back?: Change; bare?: boolean };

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
  if (back?.action !== "insert" && back?.action !== "convert") return {};
  const bare = { ...back, cell: { ...back.cell, outputs: [] } };
  return fits(bare) ? { back: bare, bare: true } : {};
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
    const ids = cells.map((each) => each.id);
    const after = [asked.after ?? "", ...(asked.orAfter ?? [])].find((each) => ids.includes(each));
    // With no neighbour left, a cell that was here goes to the top, and a new one to the end.
    const otherwise = asked.after === null || asked.orAfter ? 0 : cells.length;
    const at = after === undefined ? otherwise : ids.indexOf(after) + 1;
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
  if (asked.action === "convert") {
    if (cell.type !== asked.expectKind) return { refused: "changed" };
    // A cell cannot change its type, so another takes its id, its place and its tags.
    const kept = Object.entries(saved.metadata).filter(([key]) => !ONLY_FOR_CODE.includes(key));
    const metadata = { ...Object.fromEntries(kept), ...asked.cell.metadata };
    notebook.sharedModel.deleteCell(place);
    const added = notebook.sharedModel.insertCell(place, { ...asked.cell, id, metadata });
    const expected = { expect: added.getSource(), expectKind: added.cell_type };
    return { back: { action: "convert", id, ...expected, cell: saved } };
  }
  const [after = null, ...orAfter] = cells
    .slice(0, place)
    .map((each) => each.id)
    .reverse();
  notebook.sharedModel.deleteCell(place);
  return { back: { action: "insert", id, after, orAfter, cell: saved } };
}

function isLocked(cell: ICellModel, action: "replace" | "convert" | "delete"): boolean {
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
