// The form, the requests, and the reader's choice of language and theme.

import { drawHit, element, linkAddresses } from "./hits.js";
import { WORDS } from "./words.js";

const MAX_LOG_BYTES = 9_000_000; // under the server's limit on a body, with room for JSON's escapes
const byId = (id) => document.getElementById(id);
const root = document.documentElement;

let language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
let threadCount = 0;
let shown = {}; // the last result with its query, or a problem: a key of WORDS, or the server's sentence
let latestSearch = 0;

function drawNote(message, className = "") {
  const parts = message.split("`").map((part, place) => (place % 2 ? element("code", "", part) : part));
  return linkAddresses(element("p", className, ...parts));
}

function draw() {
  const { hits = [], notes = [], error = [], words, query, problem } = shown;
  const say = { ...words?.[language], ...WORDS[language] };
  root.lang = language === "zh" ? "zh-CN" : "en";
  document.querySelectorAll("[data-say]").forEach((node) => (node.textContent = say[node.dataset.say]));
  byId("query").placeholder = byId("query").ariaLabel = say.placeholder;
  byId("repo").ariaLabel = say.repo;
  byId("size").textContent = threadCount ? `${threadCount.toLocaleString()} ${say.threads}` : "";

  const lines = notes
    .filter((note) => hits.length || note.code !== "no_confident_match")
    .map((note) => drawNote(say.notes[note.code]?.replace("{}", () => note.message) ?? note.message));
  if (problem) lines.push(drawNote(say[problem] ?? problem, "problem"));
  else if (query && !hits.length) lines.push(drawNote(say.nothing));
  byId("notes").replaceChildren(...lines);

  byId("error").hidden = !error.length;
  byId("error").querySelector("pre").textContent = error.join("\n");
  const isExample = notes.some((note) => note.code === "starter");
  byId("hits").replaceChildren(...hits.map((hit) => drawHit(hit, query, say, isExample)));
}

function show(result) {
  shown = result;
  draw();
}

// The reply's JSON, or else a `problem`.
async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  try {
    const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body) });
    byId("unlock").hidden = reply.status !== 401;
    if (reply.status === 401) return {};
    if (reply.status === 413) return { problem: "tooLarge" };
    const values = await reply.json();
    return reply.ok ? values : { problem: values.detail };
  } catch {
    return { problem: "unreachable" };
  }
}

async function loadStatus() {
  const { threads = 0, repos = {} } = await ask("status");
  const select = byId("repo");
  const names = Object.keys(repos).sort((a, b) => a.localeCompare(b));
  const chosen = select.value;
  select.replaceChildren(select.options[0], ...names.map((name) => new Option(name, name, false, name === chosen)));
  select.hidden = !names.length;
  threadCount = threads;
  draw();
}

async function search() {
  const query = byId("query").value;
  if (!query.trim()) return show({ problem: "emptyQuery" });
  const repo = byId("repo").value;
  const ticket = ++latestSearch;
  byId("hits").ariaBusy = "true";
  const result = await ask("page/search", { text: query, repos: repo ? [repo] : [], resolved_only: !byId("all").checked });
  if (ticket !== latestSearch) return;
  byId("hits").ariaBusy = "false";
  show(result.hits ? { ...result, query } : result);
  // On a phone the form fills the screen.
  if (byId("hits").getBoundingClientRect().top > innerHeight * 0.85) byId("submit").scrollIntoView({ behavior: "smooth" });
}

function searchAgain() {
  if (byId("query").value.trim()) search();
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
byId("query").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) search();
});
byId("query").addEventListener("drop", async (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  if (file.size > MAX_LOG_BYTES) return show({ problem: "tooLarge" });
  byId("query").value = await file.text();
  search();
});
byId("repo").addEventListener("change", searchAgain);
byId("all").addEventListener("change", searchAgain);
byId("unlock").addEventListener("submit", async (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.replace(/[^ -~]/g, "").trim(); // fetch throws on other characters
  byId("token").value = "";
  await loadStatus();
  searchAgain();
});
byId("language").addEventListener("click", () => {
  localStorage.language = language = language === "zh" ? "en" : "zh";
  draw();
});
byId("theme").addEventListener("click", () => {
  const current = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = root.dataset.theme = current === "dark" ? "light" : "dark";
});

if (localStorage.theme) root.dataset.theme = localStorage.theme;
draw();
loadStatus();
