// ADK's own client of `adk api_server`. Turns go to `/run_sse` and `/run` alternately.
import { AdkApiClient } from "@google/adk-devtools";

const CONFIRMATION = "adk_request_confirmation";

export class Conversation {
  constructor(url, number) {
    this.client = new AdkApiClient({ backendUrl: url });
    this.owner = { appName: "shop", userId: `customer-${number}` };
    this.turns = number;
  }

  async say(text) {
    this.sessionId ??= (await this.client.createSession(this.owner)).id;
    let part = { text };
    if (this.confirmation) {
      const response = { confirmed: text === "yes" };
      part = { functionResponse: { id: this.confirmation.id, name: CONFIRMATION, response } };
    }
    const events = await this.run({ role: "user", parts: [part] });
    const parts = events.filter((event) => !event.partial).flatMap((event) => event.content?.parts ?? []);
    this.confirmation = parts.find((part) => part.functionCall?.name === CONFIRMATION)?.functionCall;
    return this.confirmation ? null : parts.at(-1).text;
  }

  async run(newMessage) {
    const turn = { ...this.owner, sessionId: this.sessionId, newMessage };
    if (this.turns++ % 2) {
      // The client has no method for this route.
      const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(turn) };
      return this.client.fetch(`${this.client.backendUrl}/run`, request);
    }
    const events = [];
    for await (const event of this.client.runAsync({ ...turn, streaming: true })) events.push(event);
    return events;
  }
}
