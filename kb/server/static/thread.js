// The view of one thread, its answer first.

import { badge, button, byId, drawAnswer, element, facts, link, markdown, threadFacts, threadLink } from "./parts.js";
import { drafted, keep, kept, say } from "./reader.js";
import { ask } from "./server.js";
import { attempt, focusOn, place, show } from "./view.js";

function drawPost(heading, post, action) {
  const credit = facts(element("strong", "", link(heading, post.url)), post.author, post.day, action);
  return element("article", "post", credit, markdown(post.html));
}

function drawCorrecting(thread, correct) {
  if (thread.is_example) return null;
  if (!thread.can_write) return element("p", "remark", say("readOnly"));
  const key = `answer:${thread.id}`;
  const hint = say("write");
  const text = drafted(Object.assign(element("textarea"), { rows: 6, placeholder: hint, ariaLabel: hint, value: thread.written }), key);
  const save = () => {
    const sent = text.value;
    correct({ text: sent }, () => kept(key) === sent && keep(key, null));
  };
  const actions = element(
    "p",
    "actions",
    button("", say("save"), save),
    button("", say("none"), () => correct({ none: true })),
    thread.is_corrected && button("", say("reset"), () => correct({ reset: true })),
  );
  const drawEarlier = (answer, at) => {
    const restore = button("small", say("restore"), () => correct({ undo: at + 1 }));
    return element("section", "answer", facts(say("earlier"), answer.day, restore), answer.html ? markdown(answer.html) : say("none"));
  };
  const summary = element("summary", "", say(thread.written ? "edit" : "correct"));
  return Object.assign(element("details", "correcting", summary, text, actions, ...thread.history.map(drawEarlier)), { open: kept(key) !== null });
}

function drawWayBack() {
  const list = kept("list");
  if (!kept(`tab:${list}`)) return null;
  const back = Object.assign(element("a", "", `← ${say(list === "search" ? "backToSearch" : "backToList")}`), { href: byId(`${list}-tab`).hash });
  return element("p", "back", back);
}

// `correct` saves a correction, and `load` gives the thread with its comments from some number on.
function drawThread(thread, correct, load) {
  function drawComments({ comments, next }, start) {
    const posts = comments.map((comment, at) => {
      const canChoose = thread.can_write && comment.ref;
      const choose = canChoose && button("small", say("choose"), () => correct({ comment: comment.ref }));
      return drawPost(say("comment", start + at + 1), comment, choose);
    });
    const append = (rest) => {
      const further = drawComments(rest, next);
      more.replaceWith(...further);
      focusOn(further[0]);
    };
    const more = button("more", say("more"), () => load(next, append));
    return next ? [...posts, more] : posts;
  }

  const original = thread.original && element("span", "", `${say("original")} `, threadLink(thread.original));
  const head = element(
    "article",
    "",
    element("h2", "", thread.title),
    facts(...threadFacts(thread), original, ...thread.labels.map((label) => badge(label))),
    thread.answer ? drawAnswer(thread.answer) : element("p", "caution", say("noAnswer")),
    drawCorrecting(thread, correct),
  );
  return [drawWayBack(), head, thread.question.html && drawPost(say("question"), thread.question), ...drawComments(thread, 0)];
}

export async function openThread(signal) {
  const id = place().get("thread");
  const thread = await ask("thread", { query: { id }, signal });
  const correct = (choice, whenSaved) =>
    attempt("loading", async (signal) => {
      scrollTo(0, 0);
      await ask("answer", { body: { id: thread.id, ...choice }, signal });
      whenSaved?.();
      await openThread(signal);
      return say("saved");
    });
  const load = (start, draw) => attempt("loading", async (signal) => draw(await ask("thread", { query: { id, start }, signal })));
  show(drawThread(thread, correct, load), thread.title);
}
