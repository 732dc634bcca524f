"""The commands that measure and improve results: eval and tune."""

from dataclasses import asdict
from pathlib import Path

import click

from kb.cli.homes import open_to_read, open_to_write
from kb.cli.options import home_option, json_option
from kb.cli.progress import showing_progress
from kb.cli.terminal import Screen, count, print_json
from kb.errors import InputError


@click.command("eval")
@click.argument("tasks", type=Path)
@click.option("--misses", is_flag=True, help="List the tasks that went wrong.")
@json_option
@home_option
def evaluate(tasks: Path, misses: bool, as_json: bool, home: Path | None) -> None:
    """Score search or answers on labelled tasks.

    TASKS is a JSON Lines file. A search task has `text` and `relevant`; an answer task has `id` and `answers`.
    """
    from kb.evaluation.scoring import score_picks, score_searches
    from kb.evaluation.tasks import read_rows

    rows = read_rows(tasks)
    with open_to_read(home) as base, showing_progress() as progress:
        if "text" in rows[0] and base.is_empty():
            raise InputError(f"The home {base.home.path} is empty; import the threads that the tasks are about.")
        scores = score_searches(base.search, rows, progress) if "text" in rows[0] else score_picks(base.get, rows)
    found, missed = scores.figures, scores.misses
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
    screen = Screen()
    with open_to_write(home) as base, showing_progress() as progress:
        result = base.tune(tasks, reset=reset, progress=progress)
    if result is None:
        screen.line("The shipped weights are in use.")
        return
    screen.line(f"Fitted on {count(result.fitted_on, 'task')}, tested on {result.held_out:,} others.")
    for name, standing in (("Before", result.before), ("After", result.after)):
        screen.verbatim(f"{name:<8}MRR {standing.mrr:.3f}, confidence loss {standing.confidence_loss:.3f}")
    screen.line(
        "Kept the new weights." if result.kept else "The new weights did not win, so nothing changed.", "strong"
    )
