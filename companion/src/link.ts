/** Requests to one kernel. They go by its control channel, which a blocked cell does not hold up. */

import { Notification } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import { type Kernel, KernelAPI, KernelMessage } from "@jupyterlab/services";

import type { PageRequest } from "./page";
import { PROTOCOL, type Reply, type Request } from "./protocol";

const CARRIER = "kernel_info_request";
const PATIENCE_MS = 750;

/** Older servers take the `idle` after any request for the kernel's state. */
export const asksUnnoticed = PageConfig.getOption("untracked_message_types").includes(CARRIER);

export class Link {
  private lastError = "";
  private readonly usualInterrupt: () => Promise<void>;

  constructor(
    readonly kernel: Kernel.IKernelConnection,
    private readonly isPython: () => boolean,
  ) {
    // The toolbar, the menu and `I I` all end in this method, and a command cannot be replaced.
    this.usualInterrupt = kernel.interrupt.bind(kernel);
    kernel.interrupt = () => this.interrupt();
  }

  /** Null if the kernel goes away first. */
  async ask<More = unknown>(request: Request | PageRequest): Promise<(Reply & More) | null> {
    const { kernel } = this;
    if (kernel.isDisposed || kernel.status === "dead") return null;
    const restate = kernel.status === "unknown" || !asksUnnoticed;
    const message = KernelMessage.createMessage<KernelMessage.IInfoRequestMsg>({
      msgType: CARRIER,
      channel: "shell",
      session: kernel.clientId,
      content: {},
      metadata: { truffle: { ...request, protocol: PROTOCOL, restate } },
    });
    const control = { ...message, channel: "control" } as unknown as KernelMessage.IControlMessage;
    const future = kernel.sendControlMessage(control, true, true);
    const reply = await new Promise<Reply | null>((resolve) => {
      future.onReply = ({ content }) => resolve((content as { truffle?: Reply }).truffle ?? {});
      future.done.catch(() => resolve(null));
    });
    if (reply?.error && reply.error !== this.lastError) {
      this.lastError = reply.error;
      Notification.warning(reply.error, { autoClose: false });
    }
    return reply as (Reply & More) | null;
  }

  async askOrInterrupt(request: Request, stillWanted: () => boolean): Promise<void> {
    if ((await this.askInTime(request)) === undefined && stillWanted()) await this.usualInterrupt();
  }

  /** Jupyter's own also signals what earlier cells started, so it is only the last resort. */
  private async interrupt(): Promise<void> {
    const { kernel } = this;
    const mayListen = kernel.connectionStatus === "connected" && this.isPython();
    // A ping first, since an interrupt that was answered late would come on top of Jupyter's.
    const reply = mayListen ? await this.askInTime({ type: "ping" }) : undefined;
    if (!reply?.interrupts) return this.usualInterrupt();
    kernel.hasPendingInput = false; // Or the page would run no cell after an `input()`.
    await this.ask({ type: "interrupt" });
  }

  /** Undefined if C code holds the GIL, which keeps even the control thread from running. */
  private async askInTime(request: Request): Promise<Reply | null | undefined> {
    const reply = this.ask(request);
    const waitForIt = () =>
      Promise.race([reply, new Promise<undefined>((go) => setTimeout(go, PATIENCE_MS))]);
    // Only once the server has answered, or a slow network would turn one press into two.
    const patience = Promise.all([this.serverAnswers(), waitForIt()]).then(async ([reachable]) => {
      const late = await waitForIt();
      return reachable ? late : null;
    });
    return Promise.race([reply, patience]);
  }

  /** JupyterLab tries less and less often, and gives up after about a minute. */
  async reconnectIfLost(): Promise<void> {
    const isLost = () => this.kernel.connectionStatus !== "connected" && !this.kernel.isDisposed;
    if (isLost() && (await this.serverAnswers()) && isLost()) {
      await this.kernel.reconnect().catch(() => undefined);
    }
  }

  private serverAnswers(): Promise<boolean> {
    const { id, serverSettings } = this.kernel;
    return KernelAPI.getKernelModel(id, serverSettings).then(Boolean, () => false);
  }
}
