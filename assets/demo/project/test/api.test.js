import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { createApp } from "../src/app.js";
import { createStore } from "../src/store.js";

/** Starts a fresh app, and returns a function that calls it. */
async function start(t) {
  const server = createApp(createStore()).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close());
  return (method, path, body, headers) =>
    fetch(`http://127.0.0.1:${server.address().port}${path}`, {
      method,
      headers: { "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
}

test("notes come back newest first", async (t) => {
  const call = await start(t);
  await call("POST", "/api/notes", { text: "Buy milk" });
  await call("POST", "/api/notes", { text: "Water the fern" });
  const { notes } = await (await call("GET", "/api/notes")).json();
  assert.deepEqual(notes.map((note) => note.text), ["Water the fern", "Buy milk"]);
});

test("an empty note is refused", async (t) => {
  const call = await start(t);
  assert.equal((await call("POST", "/api/notes", { text: " " })).status, 422);
});
