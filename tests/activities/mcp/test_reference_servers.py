"""The MCP project's own git and time servers."""

import importlib.util
import shutil
import subprocess
import sys

import pytest

from surefoot import Agent
from surefoot.mcp import MCPServer
from surefoot.testing import call, serve
from tests.support import request

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (
            shutil.which("git")
            and all(map(importlib.util.find_spec, ["mcp_server_git", "mcp_server_time"]))
        ),
        reason="needs git, and mcp-server-git and mcp-server-time from the dev group",
    ),
]


async def test_an_agent_reads_the_time_and_commits_behind_approval(tmp_path):
    repo = tmp_path / "my repo"
    repo.mkdir()

    def git(*args):
        return subprocess.check_output(["git", "-C", repo, *args], text=True).strip()

    git("init", "-q")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "-q", "--allow-empty", "-m", "First")
    (repo / "notes.txt").write_text("hello")

    clock = MCPServer("time", command=[sys.executable, "-m", "mcp_server_time"], trusted=True)
    history = MCPServer(
        "git",
        command=[sys.executable, "-m", "mcp_server_git", "--repository", repo],
        tools={"git_status": "read", "git_add": "idempotent"},
    )
    agent = Agent("scribe", tools=[clock, history])
    here = {"repo_path": str(repo)}
    script = [
        [
            call("git_git_status", **here),
            call(
                "time_convert_time",
                source_timezone="UTC",
                time="12:00",
                target_timezone="Asia/Tokyo",
            ),
            call("time_get_current_time", timezone="Mars/Olympus"),
        ],
        call("git_git_add", files=["notes.txt"], **here),
        call("git_git_commit", message="Add notes", **here),
        "Committed.",
    ]
    async with serve(agent, model=script) as client:
        run = await client.start(agent, "Commit the notes")
        asked = await request(run)
        assert (asked.tool, git("log", "--format=%s")) == ("git.git_commit", "First")
        await run.approve(asked.id, by="ana", args={"message": "添加笔记"})
        assert (await run.result()).output == "Committed."
        status, tokyo, mars, _, _ = (await run.trajectory()).tool_calls
    assert git("log", "--format=%s").splitlines() == ["添加笔记", "First"]
    assert "notes.txt" in str(status.result) and "T21:00:00+09:00" in str(tokyo.result)
    assert (mars.effect, mars.status) == ("read", "error") and "Mars/Olympus" in mars.error
