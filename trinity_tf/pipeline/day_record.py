"""A day's record, from the artifacts that its steps made."""

from trinity_tf.components.artifacts import Evaluation, Events, Examples, Monitoring, Validation
from trinity_tf.components.base import Artifact, Context, Verdict
from trinity_tf.runs.records import DayRecord, ScenarioDay, ScenarioResult
from trinity_tf.runs.withheld import covers, in_order


def record_of(context: Context, made: list[Artifact]) -> DayRecord:
    undecided = "No component gave a verdict." if made else "The log has no rows for this day."
    verdicts = [
        Verdict(outcome="skipped", reason=undecided),
        *(a.verdict for a in made if a.verdict),
    ]
    rows, scenarios, names = 0, {}, []
    kept_out: list[ScenarioDay] = []
    let_in: list[ScenarioDay] = []
    for artifact in made:
        if isinstance(artifact, Events):
            rows, names = artifact.rows, artifact.scenarios
        if isinstance(artifact, Validation):
            kept_out, let_in = artifact.kept_out, artifact.let_in
        if isinstance(artifact, Monitoring):
            scenarios = {n: ScenarioResult(**vars(s)) for n, s in artifact.scenarios.items()}
        if isinstance(artifact, Evaluation) and context.deployed is None:
            for name in scenarios.keys() & artifact.scenarios.keys():
                size = scenarios[name].model_dump(include={"rows", "clicks"})
                scenarios[name] = ScenarioResult(**vars(artifact.scenarios[name]) | size)
    # Any component may block the day. Only the validator says which scenarios it means.
    if verdicts[-1].outcome == "blocked" and not (isinstance(made[-1], Validation) and kept_out):
        kept_out = [*kept_out, ScenarioDay(context.day)]
    serving = context.folder.serving()
    return DayRecord(
        day=context.day,
        outcome=verdicts[-1].outcome,
        reason=verdicts[-1].reason,
        rows=rows,
        serving_version=serving.version if serving else None,
        scenarios=scenarios,
        withheld=sorted(n for n in scenarios or names if covers(kept_out, context.day, n)),
        let_in=let_in,
        kept_out=in_order(kept_out),
        notes=[note for artifact in made for note in artifact.notes],
        columns=[line for one in made if isinstance(one, Examples) for line in one.taken],
        artifacts={type(artifact).__name__: context.relative(artifact.path) for artifact in made},
    )
