"""Serves translations over HTTP, from several replicas of a model under Ray Serve.

    pip install "ray[serve]"
    python examples/ray_serve.py --replicas 2
    curl 127.0.0.1:8000 --data '{"text": "The house is wonderful.", "target_language": "de"}'

A request's other keys are options of `Translator.translate`. The example joins the cluster that
RAY_ADDRESS names or `ray start` made, or else starts one.
"""

import argparse
import asyncio
import contextlib
import threading

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import treadle

APPLICATION = "translator"


class Replica:
    def __init__(self, model: str, threads: int) -> None:
        self.translator = treadle.Translator(model, threads=threads)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            body = await request.json()
            if not isinstance(body, dict) or not isinstance(body.get("text"), str):
                raise ValueError('the body must be a JSON object with a string "text"')
            text: str = body.pop("text")
            # Requests that are under way together share the model's batches.
            result = await asyncio.wrap_future(self.translator.translate_async(text, **body))
        except (TypeError, ValueError) as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        return JSONResponse({"text": result.text, "finish_reason": result.finish_reason})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="the CPUs of each replica")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()

    replicas = serve.deployment(
        Replica,
        num_replicas=arguments.replicas,
        max_ongoing_requests=32,
        ray_actor_options={"num_cpus": arguments.threads},
    )
    serve.start(http_options={"host": "127.0.0.1", "port": arguments.port})
    serve.run(replicas.bind(arguments.model, arguments.threads), name=APPLICATION)
    with contextlib.suppress(KeyboardInterrupt):
        print(f"Serving on port {arguments.port}; Ctrl-C stops it.", flush=True)
        threading.Event().wait()
    serve.delete(APPLICATION)


if __name__ == "__main__":
    main()
