"""One function for each command. Each imports what it needs, so the light ones start at once."""

import json
import sys
from argparse import Namespace

from trinity_tf.cli.text import day_line, say
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.last_run import last_run
from trinity_tf.runs.status import Concern, concerns
from trinity_tf.schema.config import load_config

NEEDS_A_PERSON = 3


def demo(arguments: Namespace) -> None:
    from trinity_tf.cli.demo import run_demo

    run_demo(arguments.root, load_config(arguments.config))


def simulate(arguments: Namespace) -> None:
    from trinity_tf.simulation.traffic import simulate

    rows = simulate(arguments.out, arguments.preset, arguments.rows, arguments.seed)
    say(f"Wrote {rows:,} rows to {arguments.out}.")


def import_log(arguments: Namespace) -> None:
    from trinity_tf.logs.importers.command import import_log

    for line in import_log(arguments.format, arguments.source, arguments.out):
        say(line)


def features(arguments: Namespace) -> None:
    from trinity_tf.features.tensor import by_user, tensor_blocks
    from trinity_tf.logs.reader import read_log
    from trinity_tf.logs.writer import check_output, write_result
    from trinity_tf.schema import columns

    check_output(arguments.out)
    settings = load_config(arguments.config, arguments.data)
    config = settings.log
    log = read_log(arguments.data, config, note=say)
    used = columns.in_use(log.columns, config)
    if ignored := [name for name in log.columns if name not in used]:
        say(f"Ignored columns, copied as they are: {', '.join(ignored)}.")
    log = by_user(log) if arguments.by_user else log
    write_result(tensor_blocks(log, settings.features.windows), arguments.out)
    say(f"Wrote {log.height:,} rows to {arguments.out}.")


def run(arguments: Namespace) -> int:
    from trinity_tf.api import Pipeline
    from trinity_tf.cli.progress import console_listener

    pipeline = Pipeline(arguments.data, arguments.root, arguments.config)
    with console_listener() as listener:
        records = pipeline.run(arguments.until, listener)
    if pipeline.is_worker:
        return 0
    if not records:
        say("Nothing to do: there is no complete day that has not been processed.")
    _summarise(pipeline.folder)
    return NEEDS_A_PERSON if any(record.kept_out for record in records) else 0


def status(arguments: Namespace) -> int:
    from trinity_tf.runs.status import status

    folder = RunFolder.open(arguments.root, only_records=True)
    fails_check = arguments.check and bool(_concerns(folder))
    if arguments.json:
        print(json.dumps(status(arguments.root), indent=2))
    elif arguments.prometheus:
        from prometheus_client import generate_latest

        from trinity_tf.runs.status_metrics import StatusMetrics

        sys.stdout.buffer.write(generate_latest(StatusMetrics(folder)))
    else:
        for record in [] if arguments.check else folder.days():
            say(day_line(record))
            for note in record.notes:
                say(f"    {note}")
        _summarise(folder)
        if arguments.check and not fails_check:
            say("Nothing needs a person.")
    return NEEDS_A_PERSON if fails_check else 0


def ab(arguments: Namespace) -> None:
    from trinity_tf.cli.tables import say_read_out
    from trinity_tf.pipeline.ab_test import read_test

    say_read_out(read_test(arguments.root, arguments.first, arguments.last, arguments.config))


def forget(arguments: Namespace) -> None:
    from trinity_tf.forgetting.command import forget

    listed = arguments.users.read_text("utf-8-sig").splitlines() if arguments.users else []
    for line in forget(arguments.root, arguments.user + listed, arguments.state).lines():
        say(line)


def rollback(arguments: Namespace) -> None:
    from trinity_tf.runs.releases import rollback

    release = rollback(arguments.root, arguments.to)
    _changed(arguments, f"Version {release.restored_from} is serving again, as {release.version}.")


def accept(arguments: Namespace) -> None:
    from trinity_tf.pipeline.overrides import accept

    rows = accept(arguments.root, arguments.day)
    _changed(arguments, f"The {rows:,} sound rows of {arguments.day} join the next training.")


def promote(arguments: Namespace) -> None:
    from trinity_tf.pipeline.overrides import promote

    version = promote(arguments.root, arguments.day).version
    _changed(arguments, f"The candidate of {arguments.day} is serving, as version {version}.")


def predict(arguments: Namespace) -> None:
    from trinity_tf.logs.writer import check_output, write_result

    check_output(arguments.out)
    version = RunFolder.open(arguments.root).require_serving().version
    from trinity_tf.pipeline.prediction import prediction_blocks

    write_result(prediction_blocks(arguments.root, arguments.data, arguments.config), arguments.out)
    say(f"Wrote version {version}'s predictions to {arguments.out}.")


def replay(arguments: Namespace) -> None:
    from trinity_tf.api import replay
    from trinity_tf.cli.progress import console_listener
    from trinity_tf.cli.tables import say_replay

    with console_listener() as listener:
        where = arguments.data, arguments.test_from, arguments.out
        models, launches = arguments.model or (), dict(arguments.launch)
        replay(*where, models, arguments.config, listener, launches=launches)
    say_replay(arguments.out, has_launches=bool(launches))
    say(f"Definitions, intervals, daily means and durations: {arguments.out / 'index.html'}")


def report(arguments: Namespace) -> None:
    from trinity_tf.reports.site import refresh_site

    folder = RunFolder.open(arguments.root)
    with folder.locked():
        say(f"Wrote {refresh_site(folder, rebuild=True)}")


def serve(arguments: Namespace) -> None:
    from trinity_tf.cli import online

    online.serve(arguments)


def audience(arguments: Namespace) -> None:
    from trinity_tf.cli import online

    online.audience(arguments)


def export(arguments: Namespace) -> None:
    from trinity_tf.cli import online

    online.export(arguments)


def experiment(arguments: Namespace) -> None:
    from trinity_tf.cli.progress import console_listener
    from trinity_tf.simulation.trials.loop import Plan
    from trinity_tf.simulation.trials.run import run_trials

    with console_listener() as listener:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        plan, config = Plan(arguments.requests, arguments.slots), load_config(arguments.config)
        figures = run_trials(arguments.out, seeds, plan, arguments.arm or (), config, listener)
    for figure in figures:
        say(str(figure))
    say(f"Tables: {arguments.out / 'index.html'}")


def _concerns(folder: RunFolder) -> list[Concern]:
    return concerns(folder.days(), folder.releases(), last_run(folder))


def _changed(arguments: Namespace, message: str) -> None:
    from trinity_tf.reports.site import refresh_site

    say(message)
    refresh_site(RunFolder(arguments.root))


def _summarise(folder: RunFolder) -> None:
    releases = folder.releases()
    if releases:
        serving = releases[-1]
        restored = (
            f", restored from version {serving.restored_from}" if serving.restored_from else ""
        )
        say(f"Serving version {serving.version}, trained through {serving.day}{restored}.")
    else:
        say("No model has been promoted yet.")
    for concern in _concerns(folder):
        say(f"Warning: {concern}")
    if (folder.reports / "index.html").exists():
        say(f"Reports: {folder.reports / 'index.html'}")
