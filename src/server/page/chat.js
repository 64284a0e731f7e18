// The conversation: sending, stopping and starting over.

import { hasChatTemplate, listModels, stream } from "./api.js";
import { offerPictures, takePictures } from "./pictures.js";
import { offerModels, onSettingsClosed, openSettings, readSettings } from "./settings.js";
import { Turn } from "./turn.js";

const RECONNECT_MILLISECONDS = 1000;
/** A base model seldom ends by itself, and the route's own default is a mere 16. */
const CONTINUATION_TOKENS = 256;

const byId = (id) => document.getElementById(id);
const prompt = byId("prompt");
const scroller = byId("scroller");

let turns = [];
let running = null;
let reconnection = null;

function showStatus(state, text) {
  byId("status").dataset.state = state;
  if (byId("status").textContent !== text) byId("status").textContent = text;
}

/** Finds the models, and keeps trying while the server loads or is away. False if it wants another key. */
async function connect() {
  clearTimeout(reconnection);
  try {
    const models = await listModels(readSettings().key);
    offerModels(models.map(({ id }) => id));
    if (models.length === 0) {
      showStatus("failed", "No chat model: this server has none that generates text");
      return true;
    }
    const { key, model } = readSettings();
    const isChat = await hasChatTemplate(key, model);
    document.body.classList.toggle("raw", !isChat);
    offerPictures(isChat && models.some(({ id, takes_pictures }) => id === model && takes_pictures));
    prompt.placeholder = isChat ? "Message" : "Text to continue";
    showStatus("ready", model);
  } catch (error) {
    if (error.status === 401) {
      showStatus("failed", readSettings().key ? "Wrong API key" : "API key needed");
      return false;
    }
    if (error.status === 503) showStatus("waiting", "Loading the model…");
    else showStatus("failed", error.message);
    reconnection = setTimeout(connect, RECONNECT_MILLISECONDS);
  }
  return true;
}

/** The route and body for the reply to `asked`. A turn that got no answer is left out. */
async function requestFor(asked, signal) {
  const { model, system, key, sampling } = readSettings();
  if (!(await hasChatTemplate(key, model, signal))) {
    if (asked.pictures.length > 0) throw new Error("This model has no chat template, so it takes no pictures here.");
    return ["v1/completions", { key, signal, body: { model, prompt: asked.prompt, max_tokens: CONTINUATION_TOKENS, ...sampling } }];
  }
  const messages = system ? [{ role: "system", content: system }] : [];
  for (const turn of turns.filter(({ answer }) => answer)) {
    messages.push({ role: "user", content: turn.content }, { role: "assistant", content: turn.answer });
  }
  messages.push({ role: "user", content: asked.content });
  return ["v1/chat/completions", { key, signal, body: { model, messages, ...sampling } }];
}

/** Follows the text down, unless the reader has scrolled up. */
function following(change) {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  change();
  if (isAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

function setRunning(controller) {
  const hadFocus = document.activeElement.matches("#send, #stop");
  running = controller;
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  if (hadFocus) byId(running ? "stop" : "send").focus();
}

async function receive(turn, signal) {
  let frame = null;
  try {
    for await (const chunk of stream(...(await requestFor(turn, signal)))) {
      turn.add(chunk);
      frame ??= requestAnimationFrame(() => {
        frame = null;
        following(() => turn.draw());
      });
    }
    return {};
  } catch (error) {
    if (signal.aborted) return { stopped: true };
    if (error.status === 401) openSettings("key");
    else connect();
    return { error: error.message };
  }
}

async function send(text, pictures = takePictures()) {
  if (running) return;
  const turn = new Turn(text, pictures);
  turn.onRetry(() => {
    if (running) return;
    turns.pop().element.remove();
    send(text, pictures);
    byId("stop").focus();
  });
  turns.push(turn);
  byId("transcript").append(turn.element);
  scroller.scrollTop = scroller.scrollHeight;
  setRunning(new AbortController());
  const ending = await receive(turn, running.signal);
  following(() => turn.end(ending));
  setRunning(null);
  // A screen reader gets the reply once, whole, and not a token at a time.
  if (turn.element.isConnected) byId("announcer").textContent = ending.stopped ? "Stopped." : turn.answer;
}

function fitPrompt() {
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running || (!prompt.value.trim() && !byId("attached").hasChildNodes())) return;
  send(prompt.value);
  prompt.value = "";
  fitPrompt();
});
prompt.addEventListener("input", fitPrompt);
prompt.addEventListener("keydown", (event) => {
  // An input method's Enter only picks a word. Safari marks that by the key code alone.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && !byId("settings").open) running?.abort();
});
byId("stop").addEventListener("click", () => running?.abort());
byId("new-chat").addEventListener("click", () => {
  running?.abort();
  turns = [];
  byId("transcript").replaceChildren();
  byId("announcer").textContent = "New chat.";
  prompt.focus();
});
for (const example of document.querySelectorAll(".examples button")) {
  example.addEventListener("click", () => {
    send(example.textContent);
    prompt.focus();
  });
}
byId("open-settings").addEventListener("click", () => openSettings());
onSettingsClosed(() => {
  // Chromium gives the prompt its focus back but not its caret, and typing would then do nothing.
  if (document.activeElement === prompt) {
    prompt.blur();
    prompt.focus();
  }
  connect();
});

if (!(await connect())) openSettings("key");
