/** A notebook's cells for the kernel, in a message that stays well under the server's 10 MB. */

import type { ICellModel, ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";

const ALL_SOURCES_CHARS = 1_000_000;
const CHOSEN_SOURCE_CHARS = 500_000;
const ALL_OUTPUTS_CHARS = 4_000_000;
const TEXT_CHARS = 100_000;
const OUTPUTS_AT_EACH_END = 10;
const CUT = "\n[…]\n";

export interface Choice {
  chosen: string[];
  /** How many code cells above `own` are chosen too. */
  above: number;
  own: string | null;
}

export function isCode(cell: ICellModel): cell is ICodeCellModel {
  return cell.type === "code";
}

export function describeCells(notebook: INotebookModel, { chosen, above, own }: Choice): object[] {
  const cells = [...notebook.cells];
  const place = cells.findIndex(({ id }) => id === own);
  const earlier = cells.slice(0, Math.max(place, 0)).filter(isCode).reverse();
  const wanted = [...cells.filter(({ id }) => chosen.includes(id)), ...earlier.slice(0, above)];
  const room = { chars: ALL_OUTPUTS_CHARS };
  const outputs = new Map(wanted.map((cell) => [cell, isCode(cell) ? outputsOf(cell, room) : []]));
  return cells.map((cell) => {
    const source = cell.sharedModel.getSource();
    const share = Math.floor(ALL_SOURCES_CHARS / cells.length);
    const most = outputs.has(cell) ? Math.max(share, CHOSEN_SOURCE_CHARS) : share;
    const length = isCode(cell) ? cell.outputs.length : 0;
    return {
      id: cell.id,
      kind: cell.type,
      source: source.slice(0, most),
      whole: source.length <= most,
      count: isCode(cell) ? cell.executionCount : null,
      output_count: length,
      failed: isCode(cell) && length > 0 && cell.outputs.get(length - 1).type === "error",
      outputs: outputs.get(cell) ?? null,
    };
  });
}

function outputsOf({ outputs }: ICodeCellModel, room: { chars: number }): IOutput[] {
  const fit = (value: unknown, kind: string): unknown => {
    const isLines = Array.isArray(value) && !kind.endsWith("json");
    const whole = isLines ? value.join(kind === "traceback" ? "\n" : "") : value;
    const isText = typeof whole === "string";
    const kept = isText && !kind.startsWith("image/") ? withoutMiddle(whole) : whole;
    const size = JSON.stringify(kept ?? null).length;
    if (size > room.chars) return isText ? "" : {};
    room.chars -= size;
    return kept;
  };
  const bounded = (output: IOutput): IOutput => {
    const { data, text, traceback, evalue } = output;
    const parts = Object.entries(data ?? {}).map(([kind, value]) => [kind, fit(value, kind)]);
    return {
      ...output,
      ...(data && { data: Object.fromEntries(parts) as object }),
      ...(text && { text: fit(text, "text") }),
      ...(evalue && { evalue: fit(evalue, "text") }),
      ...(traceback && { traceback: [fit(traceback, "traceback")] }),
    } as IOutput;
  };
  const places = [...Array(outputs.length).keys()];
  const skipped = places.splice(OUTPUTS_AT_EACH_END, outputs.length - 2 * OUTPUTS_AT_EACH_END);
  const kept = places.map((place) => bounded(outputs.get(place).toJSON()));
  if (skipped.length) {
    const text = `[${skipped.length} more outputs]\n`;
    kept.splice(OUTPUTS_AT_EACH_END, 0, { output_type: "stream", name: "stdout", text });
  }
  return kept;
}

function withoutMiddle(text: string): string {
  if (text.length <= TEXT_CHARS) return text;
  return text.slice(0, TEXT_CHARS / 2) + CUT + text.slice(-TEXT_CHARS / 2);
}
