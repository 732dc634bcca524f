// The frame around the views: tabs, language, theme, token, and what the home holds.

import { openAnswers } from "./answers.js";
import { byId } from "./parts.js";
import { kept, reader, remember, say } from "./reader.js";
import { fillSearchForm, openSearch, search } from "./search.js";
import { ask } from "./server.js";
import { openThread } from "./thread.js";
import { fillTopForm, openTop } from "./top.js";
import { fillTriageForm, openTriage } from "./triage.js";
import { amend, attempt, cancel, drawTabs, place, show, state, tab, tell } from "./view.js";

const STATUS_MS = 15_000;
const TABS = {
  search: { fill: fillSearchForm, open: openSearch },
  top: { fill: fillTopForm, open: openTop },
  triage: { fill: fillTriageForm, open: openTriage },
  answers: { open: openAnswers },
};

const root = document.documentElement;
const repoLists = [...document.querySelectorAll("select.repos")];
let chosenRepo = ""; // the list may arrive after the address that names one

function lock() {
  byId("unlock").hidden = false;
  tell(reader.token ? say("wrongToken") : undefined, "note problem");
}

function listRepos(names) {
  for (const select of repoLists) {
    const [all, ...listed] = select.options;
    if (listed.map((option) => option.value).join() !== names.join()) {
      select.replaceChildren(all, ...names.map((name) => new Option(name, name)));
    }
    select.selectedIndex = names.findIndex((name) => name === chosenRepo) + 1;
    select.hidden = !names.length;
  }
}

async function loadStatus() {
  const { token } = reader;
  let status;
  try {
    status = await ask("status");
  } catch (error) {
    if (error.status === 401 && token === reader.token && byId("unlock").hidden) lock();
    return; // any other failure is told when the reader asks for something
  }
  if (token !== reader.token) return;
  byId("unlock").hidden = true;
  byId("sign-out").hidden = !token;
  byId("size").textContent = status.size;
  byId("advice").innerHTML = status.advice_html ?? "";
  byId("live").parentElement.hidden = !status.live;
  byId("judge").parentElement.hidden = !status.judge;
  byId("judge").nextElementSibling.textContent = status.judge;
  listRepos(status.repos);
}

function openView() {
  const open = TABS[tab()]?.open ?? openThread;
  if (open === openSearch && !place().size) return cancel();
  attempt(open === openSearch ? "searching" : "loading", async (signal) => {
    await open(signal);
    scrollTo(0, state().scroll ?? 0);
  });
}

// Bring the forms and the view in line with the address.
function arrive() {
  amend({});
  drawTabs();
  for (const name of Object.keys(TABS)) byId(`${name}-form`).hidden = name !== tab();
  chosenRepo = place().get("repo") ?? "";
  listRepos([...repoLists[0].options].slice(1).map((option) => option.value));
  TABS[tab()]?.fill?.();
  show([]);
  openView();
}

function drawLabels() {
  root.lang = reader.language === "zh" ? "zh-CN" : "en";
  document.querySelectorAll("[data-say]").forEach((node) => (node.textContent = say(node.dataset.say)));
  document.querySelectorAll("[data-hint]").forEach((node) => (node.placeholder = node.ariaLabel = say(node.dataset.hint)));
  repoLists.forEach((select) => (select.ariaLabel = say("repo")));
  byId("language").textContent = reader.language === "zh" ? "English" : "中文";
}

document.addEventListener("submit", (event) => event.preventDefault());
byId("unlock").addEventListener("submit", () => {
  remember("token", byId("token").value.trim().replace(/[^ -~]/g, "?")); // fetch throws on other characters
  attempt("loading", async (signal) => {
    await ask("status", { signal });
    byId("token").value = "";
    if (tab() === "search" && kept("query")?.trim()) search();
    else openView();
  });
});
byId("sign-out").addEventListener("click", () => {
  remember("token", "");
  cancel();
  show([]);
  listRepos([]);
  byId("size").textContent = "";
  byId("sign-out").hidden = true;
  lock();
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
for (const select of repoLists) {
  select.addEventListener("pointerenter", loadStatus);
  select.addEventListener("change", () => (chosenRepo = select.value));
}

history.scrollRestoration = "manual"; // the browser would try before the view has arrived
document.addEventListener("click", ({ target }) => target.closest("a[href^='#']") && amend({ scroll: scrollY }));
addEventListener("popstate", arrive);
addEventListener("focus", loadStatus);
addEventListener("kb-answered", loadStatus);
addEventListener("kb-refused", lock);
setInterval(() => document.hidden || loadStatus(), STATUS_MS);

if (reader.theme) root.dataset.theme = reader.theme;
drawLabels();
arrive();
loadStatus();
