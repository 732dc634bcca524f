// The project's own answers: the form that answers an error, and the list of what was written.

import { badge, button, byId, element, facts, markdown, note, threadLink } from "./parts.js";
import { drafted, keep, kept, say } from "./reader.js";
import { ask } from "./server.js";
import { attempt, filled, place, show, visit } from "./view.js";

// `error` is filled in, and `open` draws the view again once the answer is saved.
export function drawWriter(label, error, open) {
  const keyOf = (name) => `writer:${name}:${error}`;
  const field = (tag, name, hint, value = "") => {
    const node = Object.assign(element(tag), { name, placeholder: say(hint), ariaLabel: say(hint), value });
    return drafted(node, keyOf(name));
  };
  const fields = [field("textarea", "error", "theError", error), field("textarea", "text", "theAnswer"), field("input", "setup", "onlySetup")];
  fields[1].rows = 5;
  const repo = place().get("repo");
  const save = () =>
    attempt("loading", async (signal) => {
      const values = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
      await ask("answer", { body: { ...filled({ ...values, repo }), error: values.error, text: values.text }, signal });
      for (const { name } of fields) if (kept(keyOf(name)) === values[name]) keep(keyOf(name), null);
      await open(signal);
      scrollTo(0, 0);
      return say("saved");
    });
  const actions = element("p", "actions", button("", say("save"), save), repo && element("span", "quiet", say("onlyRepo", repo)));
  const hasDraft = fields.some(({ name }) => kept(keyOf(name)) !== null);
  return Object.assign(element("details", "correcting", element("summary", "", say(label)), ...fields, actions), { open: hasDraft });
}

function drawWritten(answer, canWrite) {
  const change = (choice) => () =>
    attempt("loading", async (signal) => {
      await ask("answer", { body: { id: answer.id, ...choice }, signal });
      await openAnswers(signal);
      return say("saved");
    });
  const edit = () => {
    keep(`answer:${answer.id}`, kept(`answer:${answer.id}`) ?? answer.text);
    location.hash = threadLink(answer.id).hash;
  };
  const actions = answer.in_force
    ? [button("", say("edit"), edit), button("", say("undo"), change({ undo: true })), button("", say("withdraw"), change({ reset: true }))]
    : [button("", say("restore"), change({ undo: true }))];
  return element(
    "article",
    "",
    element("h2", "", answer.in_force ? threadLink(answer.id, answer.title) : answer.title),
    facts(!answer.in_force && badge(say("withdrawn")), answer.repo, answer.setup, answer.day),
    element("section", "answer", answer.html ? markdown(answer.html) : say("none")),
    canWrite && element("p", "actions", ...actions),
  );
}

export async function openAnswers(signal) {
  const { answers, notes_html, can_write } = await ask("answers", { query: filled({ repos: place().get("repo") }), signal });
  const writer = can_write ? drawWriter("answerAnError", "", openAnswers) : element("p", "remark", say("readOnly"));
  if (!answers.length) writer.open = true;
  show([writer, ...notes_html.map(note), ...answers.map((answer) => drawWritten(answer, can_write))], say("answers"));
}

byId("answers-form").addEventListener("change", () => {
  visit({ answers: 1, repo: byId("answers-repo").value });
  attempt("loading", openAnswers);
});
