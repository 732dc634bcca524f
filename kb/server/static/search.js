// The search form. A log stays in the tab's history; the address gets a short question, or else the result.

import { drawFound } from "./hits.js";
import { byId } from "./parts.js";
import { drafted, keep, kept, say } from "./reader.js";
import { Failure, MAX_BYTES, ask } from "./server.js";
import { amend, announce, attempt, moreButton, place, show, state, tab, tell, visit } from "./view.js";

const HITS = 10;
const KEPT_CHARS = 2_000_000; // browsers limit what a history entry holds
const box = drafted(byId("query"), "query"); // the draft is what was typed and has not been searched for
const isTicked = (id) => byId(id).checked && !byId(id).parentElement.hidden;

function draw(found, text, more, isShared) {
  show(drawFound(found, text, more, { isShared, isUnfolded: state().isUnfolded }), found.error ?? place().get("q"));
  const fold = byId("view").querySelector(".others");
  fold?.addEventListener("toggle", () => amend({ isUnfolded: fold.open }));
}

// `earlier` is the state of a search that is only being repeated.
async function find({ text, repo, all, live, judge }, signal, earlier) {
  const k = earlier?.k ?? HITS;
  const body = { text, k, repos: repo ? [repo] : [], resolved_only: !all, live, judge };
  const found = await ask("search", { body, signal });
  const remembered = { ...earlier, text: text.length <= KEPT_CHARS ? text : undefined, wasSent: live || judge };
  visit({ q: found.address.q, repo, all: all && 1, r: found.address.r }, remembered, Boolean(earlier));
  draw(found, text, remembered.text && !remembered.wasSent && moreButton(found.hit_count, k, HITS, openSearch));
}

// Coming back to a search sends nothing to GitHub or to a judge again.
export async function openSearch(signal) {
  const at = place();
  const { text, wasSent } = state();
  if (at.has("r") && (wasSent || !text)) {
    const found = await ask("shared", { body: { result: at.get("r") }, signal });
    draw(found, text ?? at.get("q") ?? "", null, !text);
  } else if (text ?? at.get("q")) {
    await find({ text: text ?? at.get("q"), repo: at.get("repo"), all: at.has("all") }, signal, state());
  }
}

export function fillSearchForm() {
  box.value = kept("query") ?? state().text ?? place().get("q") ?? (place().has("r") ? "" : box.value);
  byId("all").checked = place().has("all");
}

export function search() {
  const text = box.value;
  if (!text.trim()) return tell(say("emptyQuery"), "note problem");
  byId("view").classList.add("stale");
  attempt("searching", async (signal) => {
    const choices = { repo: byId("repo").value, all: isTicked("all"), live: isTicked("live"), judge: isTicked("judge") };
    await find({ text, ...choices }, signal);
    if (kept("query") === text && state().text) keep("query", null);
    // On a phone the form fills the screen.
    if (byId("view").getBoundingClientRect().top > innerHeight * 0.5) byId("submit").scrollIntoView({ behavior: "smooth" });
  });
}

// A file's text takes the place of the last search, but goes below words that were typed since.
function searchFiles([file, ...others]) {
  attempt("readingFile", async (signal) => {
    if (others.length) throw new Failure(say("oneFile"));
    if (file.size > MAX_BYTES) throw new Failure(say("tooLarge"));
    const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Failure(say("unreadable", file.name))));
    const { text } = await ask("read", { query: { name: file.name }, body: new Blob([bytes]), signal });
    box.value = [kept("query"), text].filter(Boolean).join("\n\n");
    keep("query", box.value);
    if (tab() !== "search") {
      visit({});
      announce("popstate");
    }
    search();
  });
}

byId("search-form").addEventListener("submit", search);
box.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && search());
for (const id of ["all", "repo"]) byId(id).addEventListener("change", () => box.value.trim() && search());

// A file comes from the picker, from a drop anywhere on the page, or from a paste.
byId("choose").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  if (target.files.length) searchFiles([...target.files]);
  target.value = ""; // or the same file could not be chosen twice
});
// Without these two, the browser would leave the page to open the file.
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
document.addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  searchFiles([...event.dataTransfer.files]);
});
document.addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Office programs put a picture of the copied text beside it.
  const isText = types.includes("text/plain") && types.includes("text/html");
  if (!files.length || isText || event.target.closest?.(".correcting")) return;
  event.preventDefault();
  searchFiles([...files]);
});
