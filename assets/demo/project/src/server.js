import { createApp } from "./app.js";
import { createStore } from "./store.js";

const port = process.env.PORT ?? 3000;
createApp(createStore()).listen(port, "localhost", () => console.log(`Jot is at http://localhost:${port}`));
