// Runs a framework's client for the tests. talk.py describes the input and the output.
import { createInterface } from "node:readline";
import { Conversation } from "./client.mjs";

const conversations = {};
for await (const line of createInterface({ input: process.stdin })) {
  const replies = Object.entries(JSON.parse(line)).map(async ([order, text]) => {
    conversations[order] ??= new Conversation(process.argv[2], Number(order));
    return [order, await conversations[order].say(text)];
  });
  console.log(JSON.stringify(Object.fromEntries(await Promise.all(replies))));
}
