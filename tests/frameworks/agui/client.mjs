// AG-UI's own client, which keeps the history and sends it with every run.
import { HttpAgent } from "@ag-ui/client";

export class Conversation {
  constructor(url) {
    this.agent = new HttpAgent({ url: `${url}/agent` });
  }

  async say(text) {
    const [interrupt] = this.agent.pendingInterrupts;
    if (interrupt) {
      const payload = { approved: text === "yes" };
      await this.agent.runAgent({ resume: [{ interruptId: interrupt.id, status: "resolved", payload }] });
    } else {
      this.agent.addMessage({ id: crypto.randomUUID(), role: "user", content: text });
      await this.agent.runAgent();
    }
    return this.agent.pendingInterrupts.length ? null : this.agent.messages.at(-1).content;
  }
}
