// The shop's agent on the Vercel AI SDK, served as a UI message stream.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = createOpenAICompatible({ name: "scripted", baseURL: process.env.OPENAI_BASE_URL });
const inputSchema = z.object({ order: z.string() });
const tools = {
  track: tool({ inputSchema, execute: ({ order }) => `Order ${order} ships on Friday.` }),
  refund: tool({ inputSchema, needsApproval: true, execute: ({ order }) => `Order ${order} is refunded.` }),
};

createServer(async (request, response) => {
  if (request.method !== "POST" || request.url !== "/api/chat") return response.writeHead(404).end();
  const { messages } = await json(request);
  const result = streamText({
    model: provider("scripted"),
    system: "Help the shop's customers.",
    messages: await convertToModelMessages(messages),
    tools,
    stopWhen: stepCountIs(5),
  });
  result.pipeUIMessageStreamToResponse(response, { originalMessages: messages });
}).listen(Number(process.argv[2]), "127.0.0.1");
