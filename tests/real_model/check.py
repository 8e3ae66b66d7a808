"""Runs agents against llama.cpp's server and a real model: `uv run tests/real_model/check.py`.

The first run downloads the model (270 MB) and, unless `llama-server` is on PATH, conda-forge's
llama.cpp. The model is too small to be right about much. What is checked is the wire.
"""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import platformdirs
import rattler
from pydantic import BaseModel

import surefoot
from surefoot import Agent, Model, tool

HERE = Path(__file__).parent
CACHE = platformdirs.user_cache_path("surefoot") / "real-model"

asked = []


@tool(effect="read")
def weather(city: str) -> str:
    """The weather in a city."""
    asked.append(city)
    return "rainy"


class Capital(BaseModel):
    city: Literal["Lima", "Oslo", "Paris"]


async def server_program():
    if found := shutil.which("llama-server"):
        return found
    program = CACHE / "llama.cpp" / "bin" / "llama-server"
    if not program.exists():
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(
            ["conda-forge"], ["llama.cpp * cpu*"], virtual_packages=virtual
        )
        await rattler.install(records, program.parents[1], show_progress=False)
    return program


def model_file():
    path = CACHE / "SmolLM2-135M-Instruct.gguf"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        subprocess.run(["uv", "run", "--script", HERE / "to_gguf.py", partial], check=True)
        partial.rename(path)
    return path


@contextmanager
def llama_server(program, model, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --ctx-size 2048 --parallel 1 --threads 1 --jinja"
    command = [program, *options.split(), "-m", model, "--chat-template-file", HERE / "tools.jinja"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not healthy(port):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def healthy(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


async def check(url):
    def smol(**settings):
        return Model("smollm2", base_url=url, temperature=0, max_output_tokens=200, **settings)

    talker = Agent("talker", model=smol())
    typed = Agent("typed", model=smol(), output=Capital)
    callers = [
        Agent("streamed", model=smol(), tools=[weather]),
        Agent("unstreamed", model=smol(stream=False), tools=[weather]),
        Agent("responses", model=smol(api="responses"), tools=[weather]),
    ]
    async with surefoot.serve(talker, typed, *callers) as client:
        run = await client.start(talker, "What is the capital of France?")
        deltas = [event.text async for event in run.events() if event.type == "text_delta"]
        result = await run.result()
        assert len(deltas) > 1 and result.output.startswith("".join(deltas)), (deltas, result)
        assert not result.usage.estimated
        print(f"streamed text, in {len(deltas)} events: {result.output[:60]!r}")

        result = await (await client.start(typed, "What is the capital of France?")).result()
        assert isinstance(result.output, Capital), result
        print(f"typed output: {result.output!r}")

        for agent in callers:
            asked.clear()
            result = await (await client.start(agent, "What is the weather in Paris?")).result()
            assert "rainy" in result.output and asked == ["Paris"], (asked, result)
            usage = result.usage
            assert usage.turns == 2 and usage.cached_tokens > 0, usage
            cached = f"{usage.cached_tokens} of {usage.input_tokens} input tokens cached"
            print(f"tool call, {agent.name}: {result.output!r}, {cached}")

        result = await (await client.start(talker, "word " * 3_000)).result()
        assert result.status != "completed" and "context_window=" in result.report, result
        print("a task too long for the model: the report names the fix")


async def main():
    program, model = await server_program(), model_file()
    for name in [n for n in os.environ if n.startswith(("OPENAI_", "TEMPORAL_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.environ |= {"SUREFOOT_HOME": home, "TEMPORAL_CONFIG_FILE": f"{home}/none.toml"}
        with llama_server(program, model, Path(home) / "llama.log") as url:
            await check(url)


if __name__ == "__main__":
    asyncio.run(main())
