import { randomUUID } from "node:crypto";

export function createStore() {
  const notes = [];

  return {
    listNotes() {
      return notes.toReversed();
    },

    addNote(text) {
      const note = { id: randomUUID(), text };
      notes.push(note);
      return note;
    },
  };
}
