"""Clients that each send one request after another to `trinity serve`."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import aiohttp
import grpc
import numpy as np
import orjson

from benchmarks.speed.contenders import main
from benchmarks.speed.contenders.ours import slates
from trinity_tf.models.exported.requests import rank_inputs
from trinity_tf.models.exported.wire import predict_request
from trinity_tf.runs.folder import RunFolder
from trinity_tf.serving.ranking.ranking_pb2 import DESCRIPTOR, RankRequest

CLIENTS = (1, 8, 64, 512)

_SECONDS = 4
_WARM_CALLS = 1500  # The model is compiled meanwhile.

Call = Callable[[], Awaitable[bool]]  # False if the server refused it for being full.


async def _measure(call: Call, clients: int) -> list[float]:
    """Answers a second, p50 and p99 in ms, and refusals. Any other failure raises."""
    latencies, refused, started = [], 0, time.perf_counter()

    async def client() -> None:
        nonlocal refused
        while (sent := time.perf_counter()) < started + _SECONDS:
            if await call():
                latencies.append(time.perf_counter() - sent)
            else:
                refused += 1
                await asyncio.sleep(0.5)

    await asyncio.gather(*(client() for _ in range(clients)))
    rate = len(latencies) / (time.perf_counter() - started)
    return [rate, *(1000 * np.quantile(latencies, [0.5, 0.99])), refused]


def _over_grpc(channel: grpc.aio.Channel, method: str, body: bytes) -> Call:
    send = channel.unary_unary(method)

    async def call() -> bool:
        try:
            return bool(await send(body))
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise
            return False

    return call


def _over_rest(session: aiohttp.ClientSession, address: str, body: bytes) -> Call:
    async def call() -> bool:
        async with session.post(f"http://{address}/v1/models/trinity:predict", data=body) as answer:
            await answer.read()
            if answer.status != 429:
                answer.raise_for_status()
            return answer.ok

    return call


async def _all(root: str, grpc_address: str, rest_address: str) -> dict:
    _, (question,) = slates(root, 1)
    folder, inputs = RunFolder.open(root), rank_inputs(question)
    columns = {name: x.tolist() for name, x in inputs.items()}
    ranking = RankRequest(
        user_id=columns["user_id"][0],
        scenario=columns["scenario"][0],
        item_ids=[f"i{number}" for number in range(len(columns["item_id"][0]))],
        as_of_ns=int(np.datetime64(folder.days()[-1].day, "ns").astype(int)) + 86_400 * 10**9,
    )
    async with (
        grpc.aio.insecure_channel(grpc_address) as channel,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        calls = {
            "gRPC Predict": _over_grpc(
                channel,
                "/tensorflow.serving.PredictionService/Predict",
                predict_request("rank", inputs).SerializeToString(),
            ),
            "REST predict": _over_rest(
                session, rest_address, orjson.dumps({"signature_name": "rank", "inputs": columns})
            ),
            "gRPC Rank": _over_grpc(
                channel,
                f"/{DESCRIPTOR.services_by_name['Ranking'].full_name}/Rank",
                ranking.SerializeToString(),
            ),
        }
        rows = []
        for name, call in calls.items():
            for _ in range(_WARM_CALLS):
                await call()
            rows += [[name, clients, *await _measure(call, clients)] for clients in CLIENTS]
    return {"rows": rows}


def load(root: str, grpc_address: str, rest_address: str) -> dict:
    return asyncio.run(_all(root, grpc_address, rest_address))


if __name__ == "__main__":
    main(load)
