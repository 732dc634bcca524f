// The view of the problems that are reported most.

import { drawWriter } from "./answers.js";
import { badge, byId, cautions, drawBriefFix, element, facts, link, note, threadLink, threadList } from "./parts.js";
import { say } from "./reader.js";
import { ask } from "./server.js";
import { attempt, filled, moreButton, place, show, state, visit } from "./view.js";

const PROBLEMS = 20;

function drawTrend(trend) {
  const periods = Object.entries(trend);
  const most = Math.max(0, ...Object.values(trend));
  if (!most) return null;
  const bars = periods.map(([name, count]) => {
    const bar = Object.assign(element("span"), { title: `${name}: ${count}` });
    bar.style.setProperty("--height", `${(100 * count) / most}%`);
    return bar;
  });
  const described = bars.filter((_, at) => periods[at][1]).map((bar) => bar.title);
  const ariaLabel = `${say("trend")}: ${described.join(", ")}`;
  const chart = Object.assign(element("div", "bars", ...bars), { role: "img", ariaLabel });
  const ends = [periods[0], periods.at(-1)].map(([name]) => element("span", "", name));
  return element("figure", "trend", element("div", "scale", say("peak", most)), chart, element("figcaption", "", ...ends));
}

function drawProblem(problem, canWrite) {
  const { id, answer, fixes, fix_url } = problem;
  const [count, ...others] = problem.facts;
  const heading = element(
    "div",
    "",
    element("h2", "", threadLink(id, problem.error)),
    facts(badge(count, true), !answer && element("span", "badge wanting", say("noAnswer")), ...others, fix_url && link(say("fix"), fix_url)),
  );
  return element(
    "article",
    "recurring",
    element("div", "beside", heading, drawTrend(problem.trend)),
    ...cautions([problem.generic && say("generic"), problem.doubt].filter(Boolean)),
    ...fixes.map(drawBriefFix),
    element("details", "", element("summary", "", say("allThreads")), threadList(problem.threads)),
    canWrite && drawWriter("answerThis", problem.error, openTop),
  );
}

export async function openTop(signal) {
  const at = place();
  const k = state().k ?? PROBLEMS;
  const query = filled({ k, repos: at.get("repo"), since: at.get("since"), unanswered: at.has("unanswered") });
  const { problems, notes_html, can_write } = await ask("top", { query, signal });
  const drawn = problems.map((problem) => drawProblem(problem, can_write));
  show([...notes_html.map(note), ...drawn, moreButton(problems.length, k, PROBLEMS, openTop)], say("top"));
}

export function fillTopForm() {
  byId("since").value = place().get("since") ?? "";
  byId("unanswered").checked = place().has("unanswered");
}

byId("top-form").addEventListener("change", () => {
  if (!byId("since").checkValidity()) return; // the year is still being typed
  visit({ top: 1, repo: byId("top-repo").value, since: byId("since").value, unanswered: byId("unanswered").checked && 1 });
  show([]);
  attempt("loading", openTop);
});
