import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { HttpError, json, readJson } from "./http.js";

export function createApp(store) {
  const routes = {
    "GET /": file("index.html", "text/html"),
    "GET /app.js": file("app.js", "text/javascript"),
    "GET /style.css": file("style.css", "text/css"),

    "GET /api/notes": () => json(200, { notes: store.listNotes() }),

    "POST /api/notes": async (request) => {
      const { text } = await readJson(request);
      if (typeof text !== "string" || !text.trim()) throw new HttpError(422, "empty_note", "Write something first.");
      return json(201, { note: store.addNote(text.trim()) });
    },
  };

  async function answer(request) {
    const route = routes[`${request.method} ${request.url.split("?")[0]}`];
    if (!route) throw new HttpError(404, "not_found", "There is nothing here.");
    return route(request);
  }

  return createServer(async (request, response) => {
    const { status, headers, body } = await answer(request).catch(failure);
    response.writeHead(status, headers).end(body);
  });
}

function file(name, type) {
  const path = new URL(`../web/${name}`, import.meta.url);
  return async () => ({ status: 200, headers: { "content-type": type }, body: await readFile(path) });
}

function failure(error) {
  if (error instanceof HttpError) return json(error.status, { error: error.code, message: error.message });
  console.error(error);
  return json(500, { error: "internal", message: "Something went wrong." });
}
