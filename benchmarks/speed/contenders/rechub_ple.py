"""torch-rechub's PLE, traced and frozen, on the same two forms as DeepCTR's."""

import numpy as np
import torch
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models.multi_task import PLE

from benchmarks.speed.contenders import CANDIDATES, EMBEDDING, EXPERT, TOWER, main, median_seconds


def rank(data: str, form: str) -> dict:
    given = np.load(data)
    inputs = dict(zip(("user", "item"), given["ids"].T, strict=True))
    if form == "bucketed":
        inputs |= {f"count_{n}": column for n, column in enumerate(given["buckets"].T)}
    features = [SparseFeature(name, int(x.max()) + 1, EMBEDDING) for name, x in inputs.items()]
    if form == "dense":
        inputs["counts"] = np.log1p(given["counts"])
        features.append(DenseFeature("counts", inputs["counts"].shape[1]))
    towers = [{"dims": [TOWER]}] * 2
    model = PLE(features, ["classification"] * 2, 2, 1, 1, {"dims": [EXPERT]}, towers).eval()
    slate = {name: torch.from_numpy(x[:CANDIDATES].copy()) for name, x in inputs.items()}
    score = torch.jit.freeze(torch.jit.trace(model, [slate]))
    with torch.inference_mode():
        return {"seconds": median_seconds(lambda: score(slate).numpy(), 500, 50)}


if __name__ == "__main__":
    main(rank)
