// The view of one thread, its answer first.

import { badge, button, drawAnswer, element, facts, link, markdown, threadFacts, threadLink } from "./parts.js";
import { say } from "./reader.js";

function drawPost(heading, post, action) {
  const credit = facts(element("strong", "", link(heading, post.url)), post.author, post.day, action);
  return element("article", "post", credit, markdown(post.html));
}

function drawCorrecting(thread, correct) {
  const text = Object.assign(element("textarea"), { rows: 4, placeholder: say("write"), ariaLabel: say("write") });
  const actions = element(
    "p",
    "actions",
    button("", say("save"), () => correct({ text: text.value })),
    button("", say("none"), () => correct({ none: true })),
    thread.is_corrected && button("", say("reset"), () => correct({ reset: true })),
  );
  return element("details", "correcting", element("summary", "", say("correct")), text, actions);
}

// `correct` saves a correction, and `load` gives the thread with its comments from some number on.
export function drawThread(thread, correct, load) {
  function drawComments({ comments, next }, start) {
    const posts = comments.map((comment, place) => {
      const canChoose = thread.can_correct && comment.ref;
      const choose = canChoose && button("small", say("choose"), () => correct({ comment: comment.ref }));
      return drawPost(say("comment", start + place + 1), comment, choose);
    });
    const more = button("more", say("more"), () => load(next, (rest) => more.replaceWith(...drawComments(rest, next))));
    return next ? [...posts, more] : posts;
  }

  const original = thread.original && element("span", "", `${say("original")} `, threadLink(thread.original));
  const head = element(
    "article",
    "",
    element("h2", "", thread.title),
    facts(...threadFacts(thread), original, ...thread.labels.map((label) => badge(label))),
    thread.answer ? drawAnswer(thread.answer) : element("p", "caution", say("noAnswer")),
    thread.can_correct && drawCorrecting(thread, correct),
  );
  return [head, thread.question.html && drawPost(say("question"), thread.question), ...drawComments(thread, 0)];
}
