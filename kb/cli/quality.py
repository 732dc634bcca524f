"""The commands that measure and improve results: eval and tune."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kb.base import KnowledgeBase
from kb.cli.homes import open_to_read, open_to_write
from kb.cli.options import home_option, json_option
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, count, print_json
from kb.errors import InputError

if TYPE_CHECKING:
    from kb.evaluation.search import Estimate

Scored = tuple[dict[str, "Estimate"], list[dict[str, Any]]]  # the figures, and the misses


def _score_searches(base: KnowledgeBase, rows: list[dict[str, Any]]) -> Scored:
    from kb.evaluation.search import figures, run
    from kb.evaluation.tasks import search_tasks

    if base._store.is_empty():
        raise InputError(f"The home {base._home.path} is empty; import the threads that the tasks are about.")
    with showing_progress() as progress:
        results = run(base._ready().search, search_tasks(rows), progress)
    found = figures(results)
    with_errors = [result for result in results if result.task.has_error]
    if 0 < len(with_errors) < len(results):
        found |= {f"with errors: {name}": value for name, value in figures(with_errors).items()}
    misses = [
        {
            "id": result.task.id,
            "query": result.task.request.text.strip().partition("\n")[0][:120],
            "expected": list(result.task.relevant),
            "rank": None if math.isinf(result.rank) else result.rank,
            "got": f"{result.hits[0].id} {result.hits[0].title}" if result.hits else None,
        }
        for result in results
        if (result.rank > 1 if result.task.relevant else any(hit.confident for hit in result.hits))
    ]
    return found, misses


def _score_answers(base: KnowledgeBase, rows: list[dict[str, Any]]) -> Scored:
    from kb.evaluation.answers import score_answers
    from kb.evaluation.search import share

    scores = score_answers(base.get, rows)
    found = {"right": share([result.right for result in scores.results])}
    if given := [not result.right for result in scores.results if not result.expected]:
        found["given an answer when there is none"] = share(given)
    return found, [{"id": miss.id, "expected": list(miss.expected), "got": miss.picked} for miss in scores.misses]


@click.command("eval")
@click.argument("tasks", type=Path)
@click.option("--misses", is_flag=True, help="List the tasks that went wrong.")
@json_option
@home_option
def evaluate(tasks: Path, misses: bool, as_json: bool, home: Path | None) -> None:
    """Score search or answers on labelled tasks.

    TASKS is a JSON Lines file. A search task has `text` and `relevant`; an answer task has `id` and `answers`.
    """
    from kb.evaluation.tasks import read_rows

    rows = read_rows(tasks)
    with open_to_read(home) as base:
        found, missed = (_score_searches if "text" in rows[0] else _score_answers)(base, rows)
    if as_json:
        values = {"tasks": len(rows), "figures": {name: asdict(value) for name, value in found.items()}}
        print_json(values | ({"misses": missed} if misses else {}))
        return
    screen = Screen()
    for miss in missed if misses else ():
        screen.line(miss.pop("id"), "strong")
        for name, value in miss.items():
            screen.line(f"{name:<9}{(' '.join(value) if isinstance(value, list) else value) or 'none'}", indent="  ")
    screen.line(f"{count(len(rows), 'task')}, with 95% intervals", "strong")
    for name, estimate in found.items():
        screen.verbatim(f"{name:<{max(map(len, found))}}  {estimate}")


@click.command()
@click.argument("tasks", type=Path, required=False)
@click.option("--reset", is_flag=True, help="Go back to the shipped weights.")
@home_option
def tune(tasks: Path | None, reset: bool, home: Path | None) -> None:
    """Refit the ranking to this home.

    It learns from the home's duplicate links, or from the search tasks in TASKS, and keeps the result only if it wins
    on a held-out part.
    """
    from kb.evaluation import tuning
    from kb.evaluation.tasks import duplicate_tasks, read_rows, search_tasks

    given = search_tasks(read_rows(tasks)) if tasks else None
    screen = Screen()
    with open_to_write(home) as base, base._home.writing():
        if reset:
            tuning.reset(base._store)
            screen.line("The shipped weights are in use.")
            return
        with showing_progress() as progress:
            result = tuning.tune(base._ready(), base._store, given or list(duplicate_tasks(base._store)), progress)
    screen.line(f"Fitted on {count(result.fitted_on, 'task')}, tested on {result.held_out:,} others.")
    for name, standing in (("Before", result.before), ("After", result.after)):
        screen.verbatim(f"{name:<8}MRR {standing.mrr:.3f}, confidence loss {standing.confidence_loss:.3f}")
    screen.line(
        "Kept the new weights." if result.kept else "The new weights did not win, so nothing changed.", "strong"
    )
