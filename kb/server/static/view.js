// The address, the view that it names, and the one request that is under way for it.

import { button, byId, element } from "./parts.js";
import { keep, kept, say } from "./reader.js";
import { Failure } from "./server.js";

const MOST = 200; // the library's limit on the length of a list
let underWay = new AbortController();

export const place = () => new URLSearchParams(location.hash.slice(1));
export const announce = (name) => dispatchEvent(new Event(name));
export const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value));

// The tab that the address belongs to. A thread belongs to none.
export function tab() {
  return place().has("thread") ? null : (["top", "triage", "answers"].find((name) => place().has(name)) ?? "search");
}

// What goes with the address but stays in this tab, such as a whole log, or how far the reader had got.
export function state() {
  const last = kept(`tab:${tab()}`);
  return history.state ?? (last?.hash === location.hash ? last.state : {});
}

function store(method, values, hash) {
  history[method](values, "", hash);
  if (!tab()) return;
  if (location.hash) keep(`tab:${tab()}`, { hash: location.hash, state: values });
  keep("list", tab());
  drawTabs();
}

export const amend = (changes) => store("replaceState", { ...state(), ...changes });

export function visit(values, stateThere = {}, replaces = false) {
  const hash = `#${new URLSearchParams(filled(values))}`;
  const isSame = hash === location.hash && stateThere.text === state().text;
  store(replaces || isSame ? "replaceState" : "pushState", stateThere, hash);
}

// Each tab leads back to where it was left.
export function drawTabs() {
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.id.replace("-tab", "");
    link.href = kept(`tab:${name}`)?.hash ?? (name === "search" ? "#" : `#${name}=1`);
    link.ariaCurrent = name === tab() ? "page" : null;
  }
}

export function tell(message, className = "") {
  const parts = message?.split("`").map((part, at) => (at % 2 ? element("code", "", part) : part));
  byId("notes").replaceChildren(...(parts ? [element("p", className, ...parts)] : []));
}

export function show(nodes, title) {
  byId("view").replaceChildren(...nodes.filter(Boolean));
  byId("view").classList.remove("stale");
  document.title = title ? `${title} · kb` : "kb";
}

export function cancel() {
  underWay.abort();
  tell();
}

export function report(error) {
  if (!(error instanceof Failure)) throw error;
  if (error.status === 401) announce("kb-refused");
  else tell(error.message, "note problem");
}

// One thing at a time: a new one ends the last, so that no late reply is ever shown.
export async function attempt(label, work) {
  cancel();
  const { signal } = (underWay = new AbortController());
  tell(say(label), "waiting");
  try {
    const done = await work(signal);
    if (!signal.aborted) tell(done, "note");
    announce("kb-answered");
  } catch (error) {
    if (!signal.aborted) report(error);
  }
}

export function focusOn(node) {
  if (!node) return;
  node.tabIndex = -1;
  node.focus();
}

// The button for a longer list, if there may be one. `open` draws the list again; the first new entry gets the focus.
export function moreButton(shown, k, step, open) {
  const entries = () => [...byId("view").querySelectorAll("article")];
  const showMore = () =>
    attempt("loading", async (signal) => {
      const before = entries().length;
      amend({ k: Math.min(k + step, MOST) });
      await open(signal);
      focusOn(entries()[before] ?? entries().at(-1));
    });
  return shown >= k && k < MOST && button("more", say("more"), showMore);
}
