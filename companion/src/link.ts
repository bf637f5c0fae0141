/** Requests to one kernel. They go by its control channel, which a blocked cell does not hold up. */

import { Notification } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import { type Kernel, KernelAPI, KernelMessage } from "@jupyterlab/services";

import { PROTOCOL, type Reply, type Request } from "./protocol";

const CARRIER = "kernel_info_request";
const PATIENCE_MS = 750;

/** Older servers take the `idle` after any request for the kernel's state. */
export const asksUnnoticed = PageConfig.getOption("untracked_message_types").includes(CARRIER);

export class Link {
  private lastError = "";

  constructor(readonly kernel: Kernel.IKernelConnection) {}

  /** Null if the kernel goes away first. */
  async ask(request: Request): Promise<Reply | null> {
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
    return reply;
  }

  /** C code that holds the GIL keeps even the control thread from running, but not a signal. */
  async askOrInterrupt(request: Request, stillWanted: () => boolean): Promise<void> {
    let answered = false;
    const reply = this.ask(request).then(() => (answered = true));
    const waitForIt = () => Promise.race([reply, new Promise((go) => setTimeout(go, PATIENCE_MS))]);
    // Only once the server has answered, or a slow network would turn one press into two.
    const [reachable] = await Promise.all([this.serverAnswers(), waitForIt()]);
    await waitForIt();
    if (!answered && reachable && stillWanted()) await this.kernel.interrupt();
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
