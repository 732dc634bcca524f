// The ways a file gets to the page: the picker, a drop anywhere on it, and a paste.

import { byId } from "./parts.js";

export function onFiles(take) {
  byId("choose").addEventListener("click", () => byId("file").click());
  byId("file").addEventListener("change", ({ target }) => {
    if (target.files.length) take([...target.files]);
    target.value = ""; // or the same file could not be chosen twice
  });
  // Without these two, the browser would leave the page to open the file.
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    take([...event.dataTransfer.files]);
  });
  document.addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Office programs put a picture of the copied text beside it.
    const isText = types.includes("text/plain") && types.includes("text/html");
    if (!files.length || isText || event.target.closest?.(".correcting")) return;
    event.preventDefault();
    take([...files]);
  });
}
