// The view of the problems that are reported most.

import { badge, drawAnswer, element, facts, link, note, threadLink, threadLinks } from "./parts.js";
import { say } from "./reader.js";

function drawTrend(trend) {
  const periods = Object.entries(trend);
  const most = Math.max(0, ...Object.values(trend));
  if (!most) return null;
  const bars = periods.map(([name, count]) => {
    const bar = Object.assign(element("span"), { title: `${name}: ${count}` });
    bar.style.setProperty("--height", `${(100 * count) / most}%`);
    return bar;
  });
  const described = bars.filter((_, place) => periods[place][1]).map((bar) => bar.title);
  const ariaLabel = `${say("trend")}: ${described.join(", ")}`;
  const chart = Object.assign(element("div", "bars", ...bars), { role: "img", ariaLabel });
  const ends = [periods[0], periods.at(-1)].map(([name]) => element("span", "", name));
  return element("figure", "trend", chart, element("figcaption", "", ...ends));
}

function drawProblem(problem) {
  const { id, answer, fix_url } = problem;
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
    problem.generic && element("p", "caution", say("generic")),
    answer && drawAnswer(answer, id),
    element("details", "", element("summary", "", say("allThreads")), ...threadLinks(problem.threads)),
  );
}

export function drawTop({ problems, notes_html }, more) {
  return [...notes_html.map(note), ...problems.map(drawProblem), more];
}
