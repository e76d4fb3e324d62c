// The chat behind the AI SDK's `useChat`, with its state in a plain object instead of React's.
import { AbstractChat, DefaultChatTransport } from "ai";

class State {
  status = "ready";
  messages = [];
  pushMessage = (message) => this.messages.push(message);
  popMessage = () => this.messages.pop();
  replaceMessage = (index, message) => (this.messages[index] = message);
  snapshot = (value) => structuredClone(value);
}

export class Conversation extends AbstractChat {
  constructor(url) {
    super({ state: new State(), transport: new DefaultChatTransport({ api: `${url}/api/chat` }) });
  }

  get approval() {
    return this.lastMessage?.parts.find((part) => part.state === "approval-requested")?.approval;
  }

  async say(text) {
    if (this.approval) {
      await this.addToolApprovalResponse({ id: this.approval.id, approved: text === "yes" });
      await this.sendMessage();
    } else {
      await this.sendMessage({ text });
    }
    if (this.error) throw this.error;
    return this.approval ? null : this.lastMessage.parts.findLast((part) => part.type === "text").text;
  }
}
