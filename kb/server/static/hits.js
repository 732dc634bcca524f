// Drawing hits. Issue text goes in as text nodes; the one exception is `answer_html`, which the server has sanitised.

const WORD = /[a-z0-9_]{3,}|[\u3400-\u9fff]/gi;
const BARE_URL = /(https?:\/\/[\w\-.~:/?#@!$&*+,;=%]*[\w/=#-])/;
const COPIED_MS = 1500;

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function link(text, url) {
  if (!/^https?:\/\//i.test(url ?? "")) return text;
  return Object.assign(element("a", "", text), { href: url, target: "_blank", rel: "noopener noreferrer" });
}

// People paste addresses bare, as GitHub lets them.
export function linkAddresses(parent) {
  for (const node of [...parent.childNodes]) {
    if (node.nodeType === Node.TEXT_NODE) {
      node.replaceWith(...node.data.split(BARE_URL).map((part, place) => (place % 2 ? link(part, part) : part)));
    } else if (!node.matches("a, code")) linkAddresses(node);
  }
  return parent;
}

// The line with what it shares with the query marked: words, and pairs of Chinese characters.
function marked(line, query) {
  const queryWords = new Set(query.toLowerCase().match(WORD));
  const isShared = ({ 0: word, index }) =>
    word.length > 1
      ? queryWords.has(word.toLowerCase())
      : [line[index - 1] + word, word + line[index + 1]].some((pair) => query.includes(pair));
  const ranges = [];
  for (const found of [...line.matchAll(WORD)].filter(isShared)) {
    const last = ranges.at(-1);
    const end = found.index + found[0].length;
    // Up to a short word between two shared ones is bridged, so that a shared phrase reads as one mark.
    if (last && found.index - last.end <= 4 && query.includes(line.slice(last.end - 1, found.index + 1))) last.end = end;
    else ranges.push({ start: found.index, end });
  }
  let done = 0;
  const parts = ranges.flatMap(({ start, end }) => {
    const before = line.slice(done, start);
    done = end;
    return [before, element("mark", "", line.slice(start, end))];
  });
  return [...parts, line.slice(done)];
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

function addCopyButton(pre, say) {
  const button = element("button", "copy", say.copy);
  button.addEventListener("click", async () => {
    await copy(pre);
    button.textContent = say.copied;
    setTimeout(() => (button.textContent = say.copy), COPIED_MS);
  });
  const frame = element("div", "code");
  pre.replaceWith(frame);
  frame.append(pre, button);
}

function drawAnswer(hit, say) {
  const { kind, url, author, evidence, thread_id: source } = hit.answer;
  const body = element("div", "markdown");
  body.innerHTML = hit.answer_html;
  body.querySelectorAll("pre").forEach((pre) => addCopyButton(pre, say));
  const details = [author, source !== hit.id && source, evidence].filter(Boolean).join(" · ");
  const credit = element("p", "credit", element("strong", "", link(say[kind], url)), element("span", "", details));
  return element("section", "answer", credit, linkAddresses(body));
}

export function drawHit(hit, query, say, isExample) {
  const match = hit.confident ? say.sameProblem : isExample ? say.example : say.loosely_related;
  const facts = element(
    "p",
    "facts",
    element("span", `badge ${hit.confident ? "good" : ""}`, `${match} · ${Math.round(hit.confidence * 100)}%`),
    element("span", `badge ${["answered", "fixed"].includes(hit.resolution) ? "good" : ""}`, say[hit.resolution]),
    element("span", "", hit.id),
    hit.fix_url && element("span", "", link(say.fix, hit.fix_url)),
    hit.duplicates.length > 0 && element("span", "", `${say.duplicates} ${hit.duplicates.join(", ")}`),
  );
  const titleMatched = hit.snippet === hit.title;
  const title = titleMatched ? element("span", "", ...marked(hit.title, query)) : hit.title;
  return element(
    "article",
    "",
    element("h2", "", link(title, hit.url)),
    facts,
    hit.snippet && !titleMatched && element("pre", "snippet", ...marked(hit.snippet, query)),
    hit.answer && drawAnswer(hit, say),
  );
}
