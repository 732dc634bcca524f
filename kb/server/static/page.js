// The forms, and the address. Its fragment names the view: #q=… a search, #thread=… a thread, #top the top problems.
// A whole log never goes there. It stays in the tab's history, with how far the reader had got.

import { onFiles } from "./files.js";
import { drawHits } from "./hits.js";
import { button, byId, element } from "./parts.js";
import { reader, remember, say } from "./reader.js";
import { Failure, MAX_BYTES, ask } from "./server.js";
import { drawThread } from "./thread.js";
import { drawTop } from "./top.js";

const HITS = 10;
const PROBLEMS = 20;
const MOST = 200; // the library's limit on both
const KEPT_CHARS = 500_000; // browsers limit what a history entry holds
const STATUS_MS = 15_000;

const root = document.documentElement;
const place = () => new URLSearchParams(location.hash.slice(1));
const keep = (changes) => history.replaceState({ ...history.state, ...changes }, "");
let underWay = new AbortController();
let chosenRepo = ""; // the list may arrive after the address that names one

function tell(message, className = "") {
  const parts = message?.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));
  byId("notes").replaceChildren(...(parts ? [element("p", className, ...parts)] : []));
}

function show(nodes) {
  byId("view").replaceChildren(...nodes.filter(Boolean));
}

function cancel() {
  underWay.abort();
  tell();
}

// One thing at a time: a new one ends the last, so that no late reply is ever shown.
async function attempt(label, work) {
  cancel();
  const { signal } = (underWay = new AbortController());
  tell(say(label), "waiting");
  try {
    const done = await work(signal);
    if (!signal.aborted) tell(done, "note");
    loadStatus();
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof Failure)) throw error;
    if (error.status === 401) lock();
    else tell(error.message, "note problem");
  }
}

function lock() {
  byId("unlock").hidden = false;
  tell(reader.token ? say("wrongToken") : undefined, "note problem");
}

async function loadStatus() {
  let status;
  try {
    status = await ask("status");
  } catch (error) {
    if (error.status === 401 && byId("unlock").hidden) lock();
    return; // any other failure is told when the reader asks for something
  }
  byId("unlock").hidden = true;
  byId("size").textContent = status.size;
  byId("advice").innerHTML = status.advice_html ?? "";
  for (const select of document.querySelectorAll("select")) {
    const [all, ...listed] = select.options;
    if (listed.map((option) => option.value).join() === status.repos.join()) continue;
    select.replaceChildren(all, ...status.repos.map((name) => new Option(name, name, false, name === chosenRepo)));
    select.hidden = !status.repos.length;
  }
}

function chooseRepo(name) {
  chosenRepo = name;
  for (const select of document.querySelectorAll("select")) {
    select.selectedIndex = Math.max(0, [...select.options].findIndex((option) => option.value === name));
  }
}

function visit(values, state) {
  const hash = `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
  const isSame = hash === location.hash && state?.text === history.state?.text;
  history[isSame ? "replaceState" : "pushState"](state, "", hash);
}

function moreButton(shown, k, step) {
  const showMore = () => {
    keep({ k: Math.min(k + step, MOST), scroll: scrollY });
    openView();
  };
  return shown >= k && k < MOST && button("more", say("more"), showMore);
}

function showHits(found, text, k) {
  show(drawHits(found, text, moreButton(found.hits.length, k, HITS), Boolean(history.state?.isUnfolded)));
  const fold = byId("view").querySelector(".weak");
  fold?.addEventListener("toggle", () => keep({ isUnfolded: fold.open }));
  document.title = `${found.shared} · kb`;
}

function find(text, repo, all, k, signal) {
  return ask("search", { body: { text, k, repos: repo ? [repo] : [], resolved_only: !all }, signal });
}

async function openSearch(at, signal) {
  const { text = at.get("q"), k = HITS } = history.state ?? {};
  showHits(await find(text, at.get("repo"), at.has("all"), k, signal), text, k);
}

async function openThread(at, signal) {
  const id = at.get("thread");
  const thread = await ask("thread", { query: { id }, signal });
  const correct = (choice) =>
    attempt("loading", async (signal) => {
      scrollTo(0, 0);
      await ask("answer", { body: { id: thread.id, ...choice }, signal });
      await openThread(at, signal);
      return say("saved");
    });
  const load = (start, draw) =>
    attempt("loading", async (signal) => draw(await ask("thread", { query: { id, start }, signal })));
  show(drawThread(thread, correct, load));
  document.title = `${thread.title} · kb`;
}

async function openTop(at, signal) {
  const k = history.state?.k ?? PROBLEMS;
  const filters = { repos: at.get("repo"), since: at.get("since"), unanswered: at.has("unanswered") };
  const query = Object.fromEntries(Object.entries({ k, ...filters }).filter(([, value]) => value));
  const top = await ask("top", { query, signal });
  show(drawTop(top, moreButton(top.problems.length, k, PROBLEMS)));
  document.title = `${say("top")} · kb`;
}

function openView() {
  const at = place();
  const open = at.has("thread") ? openThread : at.has("top") ? openTop : at.get("q") && openSearch;
  if (!open) return cancel();
  attempt(open === openSearch ? "searching" : "loading", async (signal) => {
    await open(at, signal);
    scrollTo(0, history.state?.scroll ?? 0);
  });
}

function showForm(name) {
  for (const id of ["search", "top"]) {
    byId(`${id}-form`).hidden = id !== name;
    byId(`${id}-tab`).ariaCurrent = id === name ? "page" : null;
  }
}

// Bring the forms and the view in line with the address.
function arrive() {
  const at = place();
  showForm(at.has("thread") ? "" : at.has("top") ? "top" : "search");
  chooseRepo(at.get("repo") ?? "");
  byId("query").value = history.state?.text ?? at.get("q") ?? "";
  byId("all").checked = at.has("all");
  byId("since").value = at.get("since") ?? "";
  byId("unanswered").checked = at.has("unanswered");
  document.title = "kb";
  show([]);
  openView();
}

function search() {
  const [text, repo, all] = [byId("query").value, byId("repo").value, byId("all").checked];
  if (!text.trim()) return tell(say("emptyQuery"), "note problem");
  show([]);
  attempt("searching", async (signal) => {
    const found = await find(text, repo, all, HITS, signal);
    visit({ q: found.shared, repo, all: all && 1 }, text.length <= KEPT_CHARS ? { text } : {});
    showHits(found, text, HITS);
    // On a phone the form fills the screen.
    if (byId("view").getBoundingClientRect().top > innerHeight * 0.7) byId("submit").scrollIntoView({ behavior: "smooth" });
  });
}

function searchAgain() {
  if (byId("query").value.trim()) search();
}

// The text in the box is replaced only once the file has been read.
function searchFiles([file, ...others]) {
  attempt("readingFile", async (signal) => {
    if (others.length) throw new Failure(say("oneFile"));
    if (file.size > MAX_BYTES) throw new Failure(say("tooLarge"));
    const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Failure(say("unreadable", file.name))));
    const { text } = await ask("read", { query: { name: file.name }, body: new Blob([bytes]), signal });
    byId("query").value = text;
    showForm("search");
    search();
  });
}

function drawLabels() {
  root.lang = reader.language === "zh" ? "zh-CN" : "en";
  document.querySelectorAll("[data-say]").forEach((node) => (node.textContent = say(node.dataset.say)));
  document.querySelectorAll("select").forEach((select) => (select.ariaLabel = say("repo")));
  byId("query").placeholder = byId("query").ariaLabel = say("placeholder");
  byId("language").textContent = reader.language === "zh" ? "English" : "中文";
}

document.addEventListener("submit", (event) => event.preventDefault());
byId("search-form").addEventListener("submit", search);
byId("query").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) search();
});
byId("query").addEventListener("input", cancel);
byId("all").addEventListener("change", searchAgain);
byId("repo").addEventListener("change", () => {
  chosenRepo = byId("repo").value;
  searchAgain();
});
byId("top-form").addEventListener("change", () => {
  if (!byId("since").checkValidity()) return; // the year is still being typed
  const [repo, since, unanswered] = [byId("top-repo").value, byId("since").value, byId("unanswered").checked];
  chosenRepo = repo;
  visit({ top: 1, repo, since, unanswered: unanswered && 1 }, null);
  show([]);
  openView();
});
onFiles(searchFiles);

byId("unlock").addEventListener("submit", () => {
  remember("token", byId("token").value.trim().replace(/[^ -~]/g, "?")); // fetch throws on other characters
  attempt("loading", async (signal) => {
    await ask("status", { signal });
    byId("token").value = "";
    const text = byId("query").value;
    if (text.trim() && text !== (history.state?.text ?? place().get("q"))) search();
    else openView();
  });
});
byId("language").addEventListener("click", () => {
  remember("language", reader.language === "zh" ? "en" : "zh");
  drawLabels();
  loadStatus();
  openView();
});
byId("theme").addEventListener("click", () => {
  const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = current === "dark" ? "light" : "dark";
  remember("theme", root.dataset.theme);
});

history.scrollRestoration = "manual"; // the browser would try before the view has arrived
document.addEventListener("click", ({ target }) => target.closest("a[href^='#']") && keep({ scroll: scrollY }));
addEventListener("popstate", arrive);
addEventListener("focus", loadStatus);
byId("repo").addEventListener("pointerenter", loadStatus);
setInterval(() => document.hidden || loadStatus(), STATUS_MS);

if (reader.theme) root.dataset.theme = reader.theme;
drawLabels();
arrive();
loadStatus();
