/** Finds a run's cell, and makes its outputs what they should be. Doing so twice changes nothing. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";

import { TAG, type Tag, tagOf, type WholeRun } from "./protocol";

export function codeCells(notebook: INotebookModel): ICodeCellModel[] {
  return [...notebook.cells].filter((cell): cell is ICodeCellModel => cell.type === "code");
}

export function tagsIn({ outputs }: ICodeCellModel): (Tag | undefined)[] {
  return Array.from({ length: outputs.length }, (_, index) => tagOf(outputs.get(index)));
}

/** For a page that was loaded from a file which is older than the run. Returns the cell's id. */
export function restoreCell(notebook: INotebookModel, run: WholeRun, taken: Set<string>): string {
  const cells = codeCells(notebook);
  const own = cells.find((cell) => cell.id === run.cell);
  if (own) {
    if (!own.sharedModel.getSource().trim()) own.sharedModel.setSource(run.source);
    return own.id;
  }
  // Notebooks from before format 4.5 have no ids, so each load makes up new ones.
  const twins = cells.filter((c) => !taken.has(c.id) && c.sharedModel.getSource() === run.source);
  if (twins[0] && twins.length === 1 && !hasStoredIds(notebook)) return twins[0].id;
  notebook.sharedModel.addCell({ id: run.cell, cell_type: "code", source: run.source });
  return run.cell;
}

function hasStoredIds(notebook: INotebookModel): boolean {
  return notebook.nbformat > 4 || notebook.nbformatMinor >= 5;
}

export function holdsFinal(cell: ICodeCellModel, run: string): boolean {
  const own = tagsIn(cell).filter((tag) => tag?.run === run);
  return own.length > 0 && own.every((tag) => tag?.role === "final");
}

export function shows(cell: ICodeCellModel, run: WholeRun, outputs: IOutput[]): boolean {
  const isWholeCell = run.ended && run.holdsKernel;
  const own = tagsIn(cell).filter((tag) => isWholeCell || tag?.run === run.id);
  return own.length === outputs.length && outputs.every((each, n) => isCurrent(own[n], each));
}

function isCurrent(shown: Tag | undefined, output: IOutput): boolean {
  const wanted = tagOf(output);
  if (!shown || !wanted) return shown === wanted;
  return shown.slot === wanted.slot && shown.version >= wanted.version;
}

/** Other outputs of the same execution stay, such as the prints of a cell that starts jobs. */
export function paint(
  cell: ICodeCellModel,
  run: WholeRun,
  outputs: IOutput[],
  isShared: boolean,
): void {
  const tags = tagsIn(cell);
  const places = tags.flatMap((tag, index) => (tag?.run === run.id ? [index] : []));
  const isOutdated = !tags.some((tag) => tag?.request === run.request);
  const isWholeCell = isOutdated || (run.ended && run.holdsKernel) || places.length === tags.length;
  if (isWholeCell) cell.trusted = true; // As running it would: nothing from the file remains.
  if (
    !isShared &&
    !run.ended &&
    !isOutdated &&
    places.every((at, n) => sameSlot(tags[at], outputs[n]))
  ) {
    // In place, which keeps the focus, and keeps valid what JupyterLab knows of these outputs.
    outputs.forEach((output, n) => {
      const at = places[n];
      if (at === undefined) cell.outputs.add(output);
      else if (!isCurrent(tags[at], output)) cell.outputs.set(at, output);
    });
  } else {
    const others = isWholeCell ? [] : cell.outputs.toJSON().filter((_, n) => !places.includes(n));
    others.splice(places[0] ?? others.length, 0, ...outputs);
    replaceOutputs(cell, others);
  }
}

function sameSlot(shown: Tag | undefined, output: IOutput | undefined): boolean {
  return !!output && shown?.slot === tagOf(output)?.slot;
}

/** Leaves the output of a run that is gone, without the buttons and the claim that it runs. */
export function bury(
  cell: ICodeCellModel,
  isGone: (run: string) => boolean,
  epitaph?: string,
): void {
  const isDead = (tag?: Tag): tag is Tag => !!tag && tag.role !== "final" && isGone(tag.run);
  if (!tagsIn(cell).some(isDead)) return;
  const last: IOutput[] = [];
  const kept = cell.outputs.toJSON().flatMap((output): IOutput[] => {
    const tag = tagOf(output);
    if (!isDead(tag)) return [output];
    if (tag.epitaph) {
      last.push({
        output_type: "display_data",
        data: { "text/plain": epitaph ?? tag.epitaph },
        metadata: {},
      });
    }
    const metadata = { [TAG]: { ...tag, role: "final" } };
    return tag.role === "body" ? [{ ...output, metadata }] : [];
  });
  replaceOutputs(cell, [...kept, ...last]);
}

/** From the first difference to the end, since other pages can only remove and append outputs. */
function replaceOutputs(cell: ICodeCellModel, outputs: IOutput[]): void {
  const tags = tagsIn(cell);
  const isKept = (output: IOutput, n: number) =>
    tags[n]?.role === tagOf(output)?.role && !!tags[n] && isCurrent(tags[n], output);
  const first = outputs.findIndex((output, n) => !isKept(output, n));
  const from = first < 0 ? outputs.length : first;
  if (from === 0) cell.outputs.clear(false);
  cell.sharedModel.updateOutputs(from, cell.sharedModel.outputs.length, outputs.slice(from));
}
