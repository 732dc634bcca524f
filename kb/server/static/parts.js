// The pieces that every view is drawn from. Issue text goes in as text nodes, but for the server's sanitised `html`.

import { say } from "./reader.js";

const COPIED_MS = 1500;

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function button(className, text, onClick) {
  const node = Object.assign(element("button", className, text), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

export function link(text, url) {
  if (!/^https?:\/\//i.test(url ?? "")) return text;
  return Object.assign(element("a", "", text), { href: url, target: "_blank", rel: "noopener noreferrer" });
}

export function threadLink(id, ...children) {
  const href = `#${new URLSearchParams({ thread: id })}`;
  return Object.assign(element("a", "", ...(children.length ? children : [id])), { href });
}

export const threadLinks = (ids) => ids.flatMap((id) => [", ", threadLink(id)]).slice(1);
export const badge = (text, isGood) => element("span", isGood ? "badge good" : "badge", text);
export const sanitised = (tag, className, html) => Object.assign(element(tag, className), { innerHTML: html });
export const note = (html) => sanitised("p", "note", html);

export function facts(...items) {
  return element("p", "facts", ...items.filter(Boolean).map((item) => element("span", "", item)));
}

// What hits and threads both have under their title.
export function threadFacts({ id, url, ending, is_solved, day, fix_url }) {
  return [badge(ending, is_solved), link(id, url), day, fix_url && link(say("fix"), fix_url)];
}

async function copy(code) {
  try {
    await navigator.clipboard.writeText(code.textContent.replace(/\n$/, ""));
  } catch {
    // Browsers offer the clipboard only to localhost and HTTPS.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  }
}

function addCopyButton(pre) {
  const copier = button("copy", say("copy"), async () => {
    await copy(pre);
    copier.textContent = say("copied");
    setTimeout(() => (copier.textContent = say("copy")), COPIED_MS);
  });
  const frame = element("div", "code");
  pre.replaceWith(frame);
  frame.append(pre, copier);
}

export function markdown(html) {
  const body = sanitised("div", "markdown", html);
  body.querySelectorAll("pre").forEach(addCopyButton);
  return body;
}

// `id` is the thread where the rest of a shortened answer can be read.
export function drawAnswer(answer, id) {
  const credit = facts(
    element("strong", "", link(answer.kind, answer.url)),
    answer.fixed_in && badge(answer.fixed_in, true),
    answer.source && element("span", "", `${say("source")} `, threadLink(answer.source)),
    answer.facts.join(" · "),
  );
  const added = answer.follow_up_html ? [facts(element("strong", "", say("followUp"))), markdown(answer.follow_up_html)] : [];
  const rest = id && answer.was_cut && facts(threadLink(id, say("wholeAnswer")));
  return element("section", "answer", credit, markdown(answer.html), ...added, rest);
}
