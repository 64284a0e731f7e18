// One message and its reply, on screen. Text reaches the page only as text nodes.

import { thumbnail } from "./pictures.js";

/** A fenced block, finished or not. It gets another typeface, and keeps every character. */
const CODE_BLOCK = /(^ *```.*\n[^]*?(?:^ *``` *$\n?|(?![^])))/m;

/** Over less, the rate would be that of reading one packet. */
const SHORTEST_TIMED_SECONDS = 0.02;

/** Appends where it can, which leaves the reader's selection alone. */
function setText(element, text) {
  const node = element.firstChild;
  if (node && text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else element.textContent = text;
}

function setTextWithCode(element, text) {
  const parts = text.split(CODE_BLOCK);
  parts.forEach((part, index) => {
    const tag = index % 2 ? "code" : "span";
    setText(element.children[index] ?? element.appendChild(document.createElement(tag)), part);
  });
  while (element.children.length > parts.length) element.lastChild.remove();
}

export class Turn {
  answer = "";
  #reasoning = "";
  #started = performance.now();
  #firstPiece = null;
  #lastPiece = null;
  #pieces = 0;
  #usage = null;
  #ending = "";

  constructor(prompt, pictures) {
    this.prompt = prompt;
    this.pictures = pictures;
    this.element = document.querySelector("#turn").content.firstElementChild.cloneNode(true);
    this.element.ariaBusy = "true";
    this.#part(".user .text").textContent = prompt;
    this.#part(".pictures").append(...pictures.map(thumbnail));
    const copy = this.#part(".copy");
    copy.addEventListener("click", async () => {
      await navigator.clipboard.writeText(this.answer);
      copy.textContent = "Copied";
      setTimeout(() => (copy.textContent = "Copy"), 1500);
    });
  }

  /** The user's message. */
  get content() {
    if (this.pictures.length === 0) return this.prompt;
    const parts = this.pictures.map(({ url }) => ({ type: "image_url", image_url: { url } }));
    return [...parts, { type: "text", text: this.prompt }];
  }

  onRetry(handler) {
    this.#part(".retry").addEventListener("click", handler);
  }

  /** Takes a chunk of a chat or of a completion. */
  add({ choices: [choice], usage }) {
    const answer = choice?.delta?.content ?? choice?.text ?? "";
    const reasoning = choice?.delta?.reasoning_content ?? "";
    this.answer += answer;
    this.#reasoning += reasoning;
    this.#usage = usage ?? this.#usage;
    if (choice?.finish_reason === "length") this.#ending = "reached the token limit";
    if (choice) this.#lastPiece = performance.now();
    if (!answer && !reasoning) return;
    this.#firstPiece ??= this.#lastPiece;
    this.#pieces += 1;
  }

  draw() {
    const reasoning = this.#part(".reasoning");
    // It is open while it is all there is to read, unless the reader decides otherwise.
    if (reasoning.hidden && this.#reasoning) reasoning.open = true;
    if (this.answer && !this.#part(".answer").textContent) reasoning.open = false;
    reasoning.hidden = !this.#reasoning;
    setText(this.#part(".reasoning .text"), this.#reasoning);
    setTextWithCode(this.#part(".answer"), this.answer);
    this.#part(".figures").textContent = this.#figures().join(" · ");
  }

  end({ error = "", stopped = false } = {}) {
    if (stopped) this.#ending = "stopped";
    this.element.ariaBusy = "false";
    this.#part(".error").hidden = !error;
    this.#part(".error").textContent = error;
    // Browsers give the clipboard only to pages on loopback or HTTPS.
    this.#part(".copy").hidden = !this.answer || !navigator.clipboard;
    this.draw();
  }

  /** Until the server has counted the tokens, each piece is taken for one. */
  #figures() {
    const tokens = this.#usage?.completion_tokens ?? this.#pieces;
    const about = this.#usage ? "" : "≈ ";
    const seconds = this.#firstPiece ? (this.#lastPiece - this.#firstPiece) / 1000 : 0;
    return [
      seconds >= SHORTEST_TIMED_SECONDS && `${about}${((tokens - 1) / seconds).toFixed(1)} tokens/s`,
      tokens > 0 && `${about}${tokens} ${tokens === 1 ? "token" : "tokens"}`,
      this.#firstPiece && `first in ${((this.#firstPiece - this.#started) / 1000).toFixed(2)} s`,
      this.#ending,
    ].filter(Boolean);
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }
}
