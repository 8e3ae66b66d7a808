// An AG-UI client with no build step. With a bundler, use `@ag-ui/client` instead.
const $ = (id) => document.getElementById(id);
const WAITS = { approval: "Waiting for our staff", in_doubt: "Waiting for our staff" };

let messages = [];
let connection;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // As text: nothing that a user or a model wrote becomes HTML.
  return made;
}

function showMessages() {
  const results = new Map(messages.map((message) => [message.toolCallId, message]));
  const lines = messages.flatMap(({ role, content, toolCalls = [] }) => [
    ...(content && role !== "tool" ? [element("p", { className: role }, content)] : []),
    ...toolCalls.map(({ id, function: call }) => {
      const mark = !results.has(id) ? "…" : results.get(id).error ? "✗" : "✓";
      return element("p", { className: "call" }, `${mark} ${call.name} ${call.arguments}`);
    }),
  ]);
  $("messages").replaceChildren(...lines);
  $("hint").hidden = messages.length > 0;
}

/** Ask about each interrupt, and resume once all have their answer. */
function ask(interrupts) {
  const resume = [];
  for (const { id, reason, message, metadata } of interrupts) {
    const answer = (payload) => {
      card.remove();
      resume.push({ interruptId: id, status: "resolved", payload });
      if (resume.length === interrupts.length) run({ resume });
    };
    const button = (label, className, payload) =>
      element("button", { type: "button", className, onclick: () => answer(payload) }, label);
    const input = element("input", { ariaLabel: "Answer", required: true });
    const controls = {
      tool_call: [button("Approve", "primary", { approved: true }), button("Reject", "", { approved: false })],
      confirmation: [button("Yes", "primary", true), button("No", "", false)],
    }[reason] ?? [input, element("button", { className: "primary" }, "Answer")];
    const onsubmit = (event) => (event.preventDefault(), answer(input.value));
    const text = element("p", {}, [message, metadata.surefoot.details].join("\n").trim());
    const card = element("section", { className: "interrupt" }, text, element("form", { onsubmit }, ...controls));
    $("interrupts").append(card);
  }
}

function apply(event) {
  const last = () => messages.findLast((message) => message.role === "assistant");
  switch (event.type) {
    case "MESSAGES_SNAPSHOT":
      messages = event.messages;
      break;
    case "TEXT_MESSAGE_START":
      messages.push({ id: event.messageId, role: "assistant", content: "" });
      break;
    case "TEXT_MESSAGE_CONTENT":
      messages.find((message) => message.id === event.messageId).content += event.delta;
      break;
    case "TOOL_CALL_START": {
      const call = { id: event.toolCallId, function: { name: event.toolCallName, arguments: "" } };
      messages.push({ id: event.parentMessageId, role: "assistant", toolCalls: [call] });
      break;
    }
    case "TOOL_CALL_ARGS":
      last().toolCalls[0].function.arguments += event.delta;
      break;
    case "TOOL_CALL_RESULT":
      messages.push({ role: "tool", toolCallId: event.toolCallId, error: event.metadata?.error });
      break;
    case "STATE_SNAPSHOT":
      $("status").textContent = event.snapshot.status || WAITS[event.snapshot.waitingFor[0]] || "Working…";
      break;
    case "RUN_FINISHED":
    case "RUN_ERROR":
      $("status").textContent = "";
      if (event.message) $("error").textContent = event.message;
      ask(event.outcome?.interrupts ?? []);
      $("send").disabled = event.outcome?.type === "interrupt";
  }
  showMessages();
  document.querySelector("main").scrollTop = 1e9;
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read()).done; ) {
    const frames = (rest + read.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) if (frame.startsWith("data: ")) yield JSON.parse(frame.slice(6));
  }
}

/** Send a request until its stream reaches its end. A repeat starts and decides nothing twice. */
async function run(input = {}, error = "") {
  connection?.abort();
  const { signal } = (connection = new AbortController());
  const threadId = (sessionStorage.thread ??= crypto.randomUUID());
  const body = JSON.stringify({ threadId, runId: crypto.randomUUID(), messages: [], ...input });
  const headers = { "Content-Type": "application/json" };
  $("interrupts").replaceChildren();
  $("error").textContent = error;
  $("send").disabled = true;
  while (!signal.aborted) {
    try {
      const response = await fetch("agent/", { method: "POST", headers, body, signal });
      if (response.status >= 400 && response.status < 500) {
        return apply({ type: "RUN_ERROR", message: await response.text() });
      }
      for await (const event of eventsOf(response)) {
        if (event.code === "unavailable") break;
        if (["busy", "invalid_message", "invalid_resume"].includes(event.code)) {
          $("text").value ||= input.messages?.[0].content ?? "";
          return run({}, event.message);
        }
        apply(event);
        if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") return;
      }
    } catch (failure) {
      if (signal.aborted) return;
      console.warn(failure);
    }
    $("status").textContent = "Reconnecting…";
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

function signIn() {
  sessionStorage.user = $("user").value;
  document.cookie = `user=${$("user").value}; SameSite=Strict`;
  run();
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  run({ messages: [{ id: crypto.randomUUID(), role: "user", content: $("text").value }] });
  $("text").value = "";
};
$("new").onclick = () => {
  sessionStorage.removeItem("thread");
  run();
};
$("user").onchange = signIn;
$("user").value = sessionStorage.user ?? "ana";
signIn();
