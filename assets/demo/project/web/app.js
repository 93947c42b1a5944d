const $ = (id) => document.getElementById(id);

async function api(method, path, body) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  const result = await response.json();
  if (!response.ok) throw new Error(result.message);
  return result;
}

async function showNotes() {
  const { notes } = await api("GET", "/api/notes");
  const item = ({ text }) => Object.assign(document.createElement("li"), { textContent: text });
  $("notes").replaceChildren(...notes.map(item));
}

function report(error) {
  $("problem").textContent = error.message;
}

function onSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    $("problem").textContent = "";
    try {
      await send(Object.fromEntries(new FormData(form)), event.submitter);
      form.reset();
      await showNotes();
    } catch (error) {
      report(error);
    } finally {
      form.ariaBusy = "false";
    }
  });
}

onSubmit($("new-note"), (note) => api("POST", "/api/notes", note));
showNotes().catch(report);
