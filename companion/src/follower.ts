/** Keeps one notebook's cells in step with its kernel's runs. The kernel is the source of truth. */

import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

import { bury, codeCells, holdsFinal, restoreCell, tagsIn } from "./cells";
import { OUR_CELL } from "./highlight";
import { asksUnnoticed, Link } from "./link";
import { type Button, PROTOCOL, type RunFacts, tagOf } from "./protocol";
import { Run } from "./run";

const RECONNECT_MS = 1500;
const COPY = "This output was copied from a cell that was running.";

/** JupyterLab would apply it in place, which garbles the outputs on the document's other pages. */
function isNotOurUpdate({ header, content }: KernelMessage.IIOPubMessage): boolean {
  return header.msg_type !== "update_display_data" || !tagOf(content as IOutput);
}

export class Follower {
  link?: Link;
  readonly ended = new Signal<this, RunFacts>(this);
  /** To a kernel, which may be a new one. */
  readonly connected = new Signal<this, void>(this);
  private readonly runs = new Map<string, Run>();
  /** Runs whose final output this page has shown, or whose cell has been run again. */
  private readonly finished = new Set<string>();
  private readonly seenLive = new Set<string>();
  /** By cell, this page's latest request to run it. */
  private readonly sent: Record<string, string> = {};
  /** Its earlier requests. News of their runs may still be on its way. */
  private readonly replaced = new Set<string>();
  private restoring = true;
  private listing?: Promise<void>;
  private listAgain = false;

  constructor(readonly panel: NotebookPanel) {
    void Promise.all([panel.context.ready, panel.sessionContext.ready]).then(() => this.start());
  }

  /** Other kernels are left in peace. */
  get mayHaveRuns(): boolean {
    if (asksUnnoticed && this.isPython) return true;
    return this.cells.some((cell) => tagsIn(cell).some(Boolean));
  }

  private get isPython(): boolean {
    return ["python", ""].includes(this.panel.context.model.defaultKernelLanguage);
  }

  follows(run: string): boolean {
    return this.runs.has(run);
  }

  /** The ids of the cells that wait for a run of ours, or are about to. */
  runningCells(): Set<string> {
    const live = [...this.runs.values()].filter((run) => !run.ending && !run.facts?.ended);
    const ids = new Set(live.flatMap(({ facts }) => (facts?.blocksCell ? [facts.cell] : [])));
    const isBusy = this.link?.kernel.status === "busy";
    for (const cell of this.cells) {
      if (cell.executionState !== "running") continue;
      const showsOne = tagsIn(cell).some((tag) =>
        live.some((run) => run === this.runs.get(tag?.run ?? "")),
      );
      if (showsOne || (isBusy && OUR_CELL.test(cell.sharedModel.getSource()))) ids.add(cell.id);
    }
    return ids;
  }

  private holdsKernel(id: string): boolean {
    const run = this.runs.get(id);
    return !!run?.facts?.holdsKernel && !run.ending;
  }

  stop(id: string, { kills }: Button): void {
    void this.link?.askOrInterrupt({ type: "stop", run: id, kills }, () => this.holdsKernel(id));
  }

  private start(): void {
    const { panel } = this;
    if (panel.isDisposed) return;
    const { context, sessionContext } = panel;
    /* eslint-disable @typescript-eslint/unbound-method -- a signal binds its second argument */
    sessionContext.kernelChanged.connect(this.connect, this);
    sessionContext.iopubMessage.connect(this.receive, this);
    sessionContext.connectionStatusChanged.connect(this.noteConnection, this);
    sessionContext.statusChanged.connect(this.noteStatus, this);
    context.saveState.connect(this.noteSave, this);
    context.model.cells.changed.connect(this.noteCells, this);
    /* eslint-enable @typescript-eslint/unbound-method */
    let wasLost = false;
    const timer = setInterval(() => {
      const isLost = this.runs.size > 0 && this.link?.kernel.connectionStatus !== "connected";
      if (isLost && wasLost) void this.link?.reconnectIfLost();
      wasLost = isLost;
    }, RECONNECT_MS);
    panel.disposed.connect(() => {
      clearInterval(timer);
      for (const id of this.runs.keys()) this.finish(id);
      Signal.clearData(this);
    });
    this.connect();
  }

  private connect(): void {
    const kernel = this.panel.sessionContext.session?.kernel;
    if (kernel && kernel === this.link?.kernel) return;
    if (this.link || !kernel) this.forgetKernel();
    this.link = kernel ? new Link(kernel, () => this.isPython) : undefined;
    // eslint-disable-next-line @typescript-eslint/unbound-method
    kernel?.anyMessage.connect(this.noteSent, this);
    this.noteConnection();
  }

  private noteConnection(): void {
    for (const run of this.runs.values()) run.outdated = true;
    this.listing = undefined; // Its reply may have been lost with the connection.
    if (this.link?.kernel.connectionStatus !== "connected") return;
    if (this.mayHaveRuns) this.list();
    this.connected.emit();
  }

  private noteStatus(_: unknown, status: Kernel.Status): void {
    if (["restarting", "autorestarting", "terminating", "dead"].includes(status)) {
      this.forgetKernel();
    }
  }

  private forgetKernel(): void {
    for (const [id, run] of this.runs) {
      if (run.facts?.holdsKernel && run.cell) run.cell.executionState = "idle";
      this.finish(id);
    }
    this.listing = undefined;
    this.buryTheDead();
  }

  private noteSent(_: unknown, { msg, direction }: Kernel.IAnyMessageArgs): void {
    if (direction !== "send" || msg.header.msg_type !== "execute_request") return;
    const cell = msg.metadata.cellId;
    if (typeof cell !== "string") return;
    const earlier = this.sent[cell];
    if (earlier) this.replaced.add(earlier);
    this.sent[cell] = msg.header.msg_id;
    for (const [id, run] of this.runs) {
      if (run.facts?.cell === cell || run.request === earlier) this.finish(id);
    }
  }

  private noteSave(_: unknown, state: string): void {
    if (state === "completed" && this.runs.size + this.finished.size) {
      const finished = [...this.finished];
      void this.link?.ask({ type: "saved", notebook: this.notebookId, finished });
    }
  }

  /** A cell has been moved, pasted or brought back. */
  private noteCells(): void {
    setTimeout(() => {
      if (this.panel.isDisposed || this.restoring) return;
      for (const run of this.runs.values()) run.show();
      this.buryTheDead();
    });
  }

  private receive(_: unknown, message: KernelMessage.IMessage): void {
    const { content, header, parent_header: parent } = message;
    const request = "msg_id" in parent ? parent.msg_id : "";
    const tag = tagOf(content as IOutput);
    if (tag && header.msg_type.endsWith("display_data")) {
      if (this.finished.has(tag.run) || this.replaced.has(request)) return;
      const isNew = !this.runs.has(tag.run);
      const run = this.runs.get(tag.run) ?? this.add(tag.run);
      this.seenLive.add(tag.run);
      if (tag.protocol !== PROTOCOL) {
        if (isNew) this.list(); // For the kernel's line on the difference.
        return;
      }
      run.request = request;
      run.isOwn = "session" in parent && parent.session === this.link?.kernel.clientId;
      if (isNew && this.isShared) this.link?.kernel.registerMessageHook(request, isNotOurUpdate);
      const { data, metadata } = content as IOutput;
      if (tag.role === "final") run.ending = true;
      else run.update({ output_type: "display_data", data, metadata });
      run.show();
      if (isNew || run.ending) this.list();
      return;
    }
    const own = [...this.runs.values()].filter((run) => run.request === request);
    if (header.msg_type === "clear_output") {
      for (const run of own) run.ending ||= run.facts?.holdsKernel ?? false;
    } else if (header.msg_type === "status" && "execution_state" in content) {
      if (content.execution_state === "idle" && own.length) this.list();
    } else if (header.msg_type === "execute_input" && this.runs.size) {
      // Another page may have run one of our cells again.
      if ("session" in parent && parent.session !== this.link?.kernel.clientId) this.list();
    }
  }

  /** One at a time, however many messages call for it. */
  private list(): void {
    this.listAgain = !!this.listing;
    if (this.listing) return;
    const listing = (this.listing = this.catchUp().finally(() => {
      if (this.listing !== listing) return;
      this.listing = undefined;
      if (this.listAgain) this.list();
    }));
  }

  private async catchUp(): Promise<void> {
    const known = [...this.runs.keys()];
    const reply = await this.link?.ask({
      type: "list",
      notebook: this.notebookId,
      sent: this.sent,
    });
    if (!reply || reply.error || this.panel.isDisposed) return;
    const listed = reply.runs ?? [];
    for (const id of known) if (!listed.some((facts) => facts.id === id)) this.finish(id);
    const taken = new Set(listed.map((facts) => facts.cell));
    const unfinished = listed.filter(
      ({ id, request }) => !this.finished.has(id) && !this.replaced.has(request),
    );
    await Promise.all(unfinished.map((facts) => this.catchUpWith(facts, taken)));
    if (this.panel.isDisposed) return;
    this.restoring = false;
    this.buryTheDead();
  }

  private async catchUpWith(facts: RunFacts, taken: Set<string>): Promise<void> {
    const run = this.runs.get(facts.id) ?? this.add(facts.id);
    run.request = facts.request;
    if (facts.ended && this.seenLive.delete(facts.id)) this.ended.emit(facts);
    if (!facts.ended) this.seenLive.add(facts.id);
    const cell = this.findCell(facts.cell);
    const missedSome = run.outdated && run.facts;
    if (facts.ended && cell && holdsFinal(cell, facts.id) && !missedSome && !this.isShared) {
      this.finish(facts.id);
    } else if (run.outdated || facts.ended) {
      const whole = (await this.link?.ask({ type: "fetch", run: facts.id }))?.run;
      if (!whole || this.runs.get(facts.id) !== run) return;
      if (this.restoring && whole.restorable && !this.isShared) {
        whole.cell = restoreCell(this.panel.context.model, whole, taken);
      }
      run.take({ ...whole, cell: run.facts?.cell ?? whole.cell });
      run.show();
    }
  }

  private add(id: string): Run {
    const findCell = (cell: string) => this.findCell(cell);
    const run = new Run(findCell, this.isShared, () => this.finish(id));
    this.runs.set(id, run);
    return run;
  }

  private finish(id: string): void {
    this.runs.get(id)?.dispose();
    this.runs.delete(id);
    this.finished.add(id);
  }

  private buryTheDead(): void {
    for (const cell of this.cells) {
      // A pasted copy of a live cell has the same outputs, and is not the run's cell.
      bury(cell, (id) => (this.runs.get(id)?.facts?.cell ?? cell.id) !== cell.id, COPY);
      bury(cell, (id) => !this.runs.has(id));
    }
  }

  private findCell(id: string): ICodeCellModel | undefined {
    return this.cells.find((cell) => cell.id === id);
  }

  private get cells(): ICodeCellModel[] {
    return this.panel.isDisposed ? [] : codeCells(this.panel.context.model);
  }

  private get isShared(): boolean {
    return !!this.panel.context.model.collaborative;
  }

  /** The session outlives a reload and a rename, and differs for two notebooks on one kernel. */
  private get notebookId(): string {
    return this.panel.sessionContext.session?.id ?? "";
  }
}
