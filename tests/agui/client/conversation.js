// One conversation through the official client, which verifies every event that it gets.
// Usage: node conversation.js URL FIRST_MESSAGE. It asks the test, a line at a time, for a worker.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";

const [url, task] = process.argv.slice(2);
const replies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

// The client only warns about some faults, such as a field that the protocol does not have.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

async function ask(what) {
  console.log(what);
  await replies.next();
}

function openPage() {
  return new HttpAgent({ url, threadId: "t-1", headers: { "x-user": "ana", "x-approver": "ana" } });
}

/** Run until an event of this type comes, and then drop the connection. */
async function dropAt(type, agent, parameters) {
  const seen = [];
  const onEvent = ({ event }) => {
    seen.push(event.type);
    if (event.type === type) agent.abortRun();
  };
  await agent.runAgent(parameters, { onEvent });
  assert.ok(seen.includes(type), `no ${type} in ${seen}`);
}

const first = openPage();
first.addMessage({ id: "m-1", role: "user", content: task });
await dropAt("RUN_STARTED", first);
await first.runAgent();
const [interrupt, ...others] = first.pendingInterrupts;
assert.deepEqual([interrupt.reason, others], ["tool_call", []]);
assert.equal(first.messages.at(-1).toolCalls[0].id, interrupt.toolCallId);

await ask("kill");

const reloaded = openPage();
await reloaded.runAgent();
assert.deepEqual(reloaded.messages, first.messages);
assert.deepEqual(reloaded.pendingInterrupts, [interrupt]);

const resume = [{ interruptId: interrupt.id, status: "resolved", payload: { approved: true } }];
const approving = dropAt("TEXT_MESSAGE_CONTENT", reloaded, { resume });
await ask("start");
await approving;

const { result } = await reloaded.runAgent({ resume });
assert.equal(reloaded.messages.at(-1).content, result);
assert.deepEqual([reloaded.pendingInterrupts, reloaded.state.state], [[], "completed"]);

reloaded.addMessage({ id: "m-2", role: "user", content: "stumble" });
let streamed = "";
const onTextMessageContentEvent = ({ event }) => void (streamed += event.delta);
await reloaded.runAgent({}, { onTextMessageContentEvent });
assert.match(streamed, /^Wrong/, "the reply that broke off was streamed, and must be gone again");

const last = openPage();
await last.runAgent();
assert.deepEqual(last.messages, reloaded.messages);
assert.deepEqual(warnings, []);
console.log(JSON.stringify(last.messages));
process.exit(0);
