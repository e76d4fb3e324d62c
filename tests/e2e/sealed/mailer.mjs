// Posts with Node's own fetch for each line of input, and prints whether that succeeded.
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  const [url, order, headers] = JSON.parse(line);
  const options = {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: JSON.stringify({ order }),
  };
  const sent = fetch(url, options).then(async (reply) => (await reply.text(), reply.ok));
  console.log(await sent.catch(() => false));
}
