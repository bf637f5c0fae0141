/** Has the editor colour a `%%shell` cell as bash, and an `%%agent` cell as Markdown. */

import type { ICellModel } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";

export const OUR_CELL = /^\s*%%(shell|agent|job)(?=\s|$)/;
const MIME_TYPES: Record<string, string> = { shell: "text/x-sh", agent: "text/x-ipythongfm" };

export function highlightOurCells(notebook: Notebook): void {
  const watched = new WeakSet<ICellModel>();
  const watch = (cell: ICellModel) => {
    let ours: string | undefined;
    const choose = () => {
      if (cell.isDisposed) return;
      const before = ours;
      ours = MIME_TYPES[OUR_CELL.exec(cell.sharedModel.getSource())?.[1] ?? ""];
      if (ours || before) cell.mimeType = ours ?? notebook.codeMimetype;
    };
    watched.add(cell);
    cell.sharedModel.changed.connect((_, change) => change.sourceChange && choose());
    // The notebook sets every cell's type again whenever it learns its kernel's language.
    cell.mimeTypeChanged.connect(() => queueMicrotask(choose));
    choose();
  };
  const watchAll = () => {
    for (const cell of notebook.model?.cells ?? []) {
      if (cell.type === "code" && !watched.has(cell)) watch(cell);
    }
  };
  notebook.model?.cells.changed.connect(() => queueMicrotask(watchAll));
  watchAll();
}
