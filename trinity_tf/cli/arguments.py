"""The commands and their flags."""

import argparse
from pathlib import Path

from absl.flags import argparse_flags

from trinity_tf import __version__
from trinity_tf.diagnostics import LEVELS
from trinity_tf.schema.variants import VARIANTS
from trinity_tf.simulation.presets import PRESETS

_EPILOG = (
    "Exit status: 0 done; 2 bad usage or input; 3 when `run` withheld labels, or `status --check` "
    "finds that a person is needed; 4 an outage or a busy run folder, so try again."
)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(
        prog="trinity",
        description="From an impression log to a gated, calibrated ranker in TF Serving.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"trinity {__version__}")
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )

    def add(name: str, summary: str, *shared: str, handler: str = "") -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG)
        command.set_defaults(handler=handler or name)
        for flag in shared:
            name, metavar, meaning = _SHARED[flag]
            kind = str if flag == "data" else Path
            command.add_argument(name, required=True, type=kind, metavar=metavar, help=meaning)
        command.add_argument(
            "--config",
            type=Path,
            metavar="FILE",
            help="TOML (default: trinity.toml beside the data)",
        )
        command.add_argument(
            "-v",
            "--verbosity",
            dest="log_level",
            choices=LEVELS,
            help="how much to log to stderr (default: warning)",
        )
        return command

    demo = add("demo", "simulate a launch, train through it, and call the served model")
    demo.add_argument(
        "--root",
        type=Path,
        default=Path("trinity-demo"),
        metavar="DIR",
        help="default: %(default)s",
    )

    simulate = add("simulate", "write a simulated log of a product migration", "folder")
    simulate.add_argument("--preset", choices=PRESETS, default="demo", help="default: %(default)s")
    simulate.add_argument("--rows", type=int, metavar="N", help="default: the preset's")
    simulate.add_argument("--seed", type=int, default=0, metavar="N", help="default: %(default)s")

    convert = add("import", "convert a public data set to a log", "folder", handler="import_log")
    convert.add_argument("format", choices=("kuairand", "mind", "ebnerd"))
    convert.add_argument("source", type=Path, metavar="SRC", help="the data set's folder")

    features = add("features", "add the user count tensor to a log", "data", "file")
    features.add_argument(
        "--by-user", action="store_true", help="group the rows by user, for a smaller file"
    )

    run = add("run", "train, gate and push for every day not yet processed", "data", "root")
    run.add_argument(
        "--until", metavar="DATE", help="the last day to process; it is taken as complete"
    )

    status = add("status", "show what is serving, and each day's decision", "root")
    forms = status.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON")
    forms.add_argument("--prometheus", action="store_true", help="print Prometheus metrics")
    status.add_argument(
        "--check", action="store_true", help="exit 3 while something needs a person, and say what"
    )

    ab = add("ab", "read out the A/B test in the log's `variant` column", "root")
    ab.add_argument("--from", dest="first", metavar="DATE", help="default: the latest test's start")
    ab.add_argument("--to", dest="last", metavar="DATE", help="default: its end")

    forget = add("forget", "erase users from the run folder, its state and its reports", "root")
    forget.add_argument("--user", action="append", default=[], metavar="ID", help="may repeat")
    forget.add_argument("--users", type=Path, metavar="FILE", help="a text file, an id to a line")

    rollback = add("rollback", "serve an earlier model again", "root")
    rollback.add_argument(
        "--to", type=int, metavar="VERSION", help="default: the model before this one"
    )

    accept = add("accept", "trust a day's withheld labels from the next training on", "root")
    promote = add("promote", "push the candidate that lost on a rejected day", "root")
    for command in (accept, promote):
        command.add_argument("--day", required=True, metavar="DATE")

    add("predict", "score a log with the serving model", "root", "data", "file")

    replay = add("replay", "score test days with the model deployed before each", "data", "folder")
    replay.add_argument(
        "--test-from", metavar="DATE", help="the first test day (default: the first launch)"
    )
    replay.add_argument(
        "--launch",
        action="append",
        default=[],
        type=_launch,
        metavar="SCENARIO=DATE",
        help="rehearse a launch: hide the scenario's rows before that day; may repeat",
    )
    replay.add_argument(
        "--model",
        action="append",
        choices=VARIANTS,
        metavar="NAME",
        help=f"one of {', '.join(VARIANTS)}; may repeat (default: the config's, or trinity)",
    )

    add("report", "rebuild the report site", "root")

    serve = add("serve", "serve the run folder's models over gRPC and REST", "root")
    serve.add_argument("--port", type=int, default=8500, help="gRPC (default: %(default)s)")
    serve.add_argument(
        "--rest-port", type=int, default=8501, metavar="PORT", help="default: %(default)s"
    )
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument(
        "--workers",
        type=int,
        default=1,
        metavar="N",
        help="processes on the same ports; one for each core (default: %(default)s)",
    )
    serve.add_argument(
        "--model-server", metavar="HOST:PORT", help="a TF Serving for Rank to score with"
    )
    serve.add_argument(
        "--no-seed", action="store_true", help="don't add the run folder's events to the state"
    )
    serve.add_argument("--tls-cert", type=Path, metavar="FILE", help="a PEM certificate chain")
    serve.add_argument("--tls-key", type=Path, metavar="FILE", help="its private key")
    serve.add_argument(
        "--token-file", type=Path, metavar="FILE", help="holds the bearer token to require"
    )
    serve.add_argument(
        "--insecure", action="store_true", help="allow another host without TLS and a token"
    )

    audience = add("audience", "list the users most likely to be satisfied by an item", "root")
    audience.add_argument("--item", required=True, metavar="ID")
    audience.add_argument("--top", type=int, default=10, metavar="N", help="default: %(default)s")
    audience.add_argument("--scenario", default="", help="default: the busiest")
    audience.add_argument(
        "--max-seconds", type=float, metavar="N", help="default: until every user is searched"
    )
    audience.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="card_type or an item_* attribute; may repeat",
    )

    export = add("export", "write the recorded events as a log for `run`", "root")
    export.add_argument(
        "--out", type=Path, metavar="DIR", help="default: online/log in the run folder"
    )

    served = "the one that was last served"
    defaults = {serve: "in the run folder", audience: served, export: served, forget: served}
    for command, default in defaults.items():
        command.add_argument(
            "--state",
            metavar="URL",
            help=f"redis://HOST:PORT/DB, or an SQLite file (default: {default}); "
            "a password may be in TRINITY_STATE_PASSWORD",
        )

    experiment = add(
        "experiment", "run closed-loop trials of exploration and of the models", "folder"
    )
    experiment.add_argument(
        "--seeds", type=int, default=3, metavar="N", help="default: %(default)s"
    )
    experiment.add_argument(
        "--requests",
        type=int,
        default=16_000,
        metavar="N",
        help="in each arm; the world grows with them (default: %(default)s)",
    )
    experiment.add_argument(
        "--first-seed", type=int, default=0, metavar="N", help="default: %(default)s"
    )
    experiment.add_argument(
        "--slots",
        type=int,
        default=4,
        metavar="N",
        help="for new items in a request; the budgets need about 2 (default: %(default)s)",
    )
    experiment.add_argument(
        "--arm",
        action="append",
        metavar="NAME",
        help="a policy, or trinity, to run against its control; may repeat (default: all)",
    )
    return parser.parse_args(argv[1:])


def _launch(text: str) -> tuple[str, str]:
    scenario, _, day = text.rpartition("=")
    if not scenario:
        raise argparse.ArgumentTypeError(f"{text!r} is not like copilot=2025-07-18")
    return scenario, day


_SHARED = {
    "data": ("--data", "PATH", "the log: a file, a folder or a quoted glob"),
    "root": ("--root", "DIR", "the run folder"),
    "folder": ("--out", "DIR", "the folder to write"),
    "file": ("--out", "FILE.parquet", "the file to write"),
}
