// The server's routes. Addresses are relative, so that the page also works under a proxy's prefix.

export class ServerError extends Error {
  /** `status` is 0 if the server was not reached. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

async function call(path, { key, body, signal }) {
  const headers = {};
  if (key) headers.Authorization = `Bearer ${key}`;
  if (body) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  } catch {
    throw new ServerError("The server cannot be reached.");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  throw new ServerError(answer?.error?.message ?? `The server answered ${response.status}.`, response.status);
}

/** Those that generate text. */
export async function listModels(key) {
  const { data } = await (await call("v1/models", { key })).json();
  return data.filter((model) => model.kind === "decoder");
}

export async function hasChatTemplate(key, model, signal) {
  const info = await (await call("tokenizer_info", { key, body: { model }, signal })).json();
  return Boolean(info.chat_template);
}

/** Yields the chunks of a streamed reply. */
export async function* stream(path, { key, body, signal }) {
  const streamed = { ...body, stream: true, stream_options: { include_usage: true } };
  const response = await call(path, { key, body: streamed, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ServerError("The connection was lost before the reply ended.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((candidate) => candidate.startsWith("data: "))) {
      const data = line.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ServerError(chunk.error.message, response.status);
      yield chunk;
    }
  }
}
