"""What a command imports decides how soon it starts."""

import json
import subprocess
import sys

from surefoot.cli import COMMANDS

CLIENTS = """
import json, sys
from click.testing import CliRunner
from surefoot.cli import main

for words in json.loads(sys.argv[1]):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == 0, (words, result.output)
layers = ("surefoot.workers", "surefoot.workflows", "surefoot.activities")
print(sorted(name for name in sys.modules if name.startswith(layers)))
"""


def python(script, *args):
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_nothing_slow():
    names = [name for section in COMMANDS.values() for name in section]
    printed = python(
        "import sys; from surefoot.cli import main\n"
        f"for words in [[], *([name] for name in {names})]:\n"
        "    main([*words, '--help'], standalone_mode=False)\n"
        "print({'temporalio', 'pydantic', 'openai', 'rich'} & set(sys.modules))"
    )
    assert printed.endswith("\nset()\n")
    assert printed.count("Usage: ") == len(names) + 1


def test_commands_that_are_only_clients_import_no_worker_or_workflow_code(stage, tmp_path):
    (tmp_path / ".env").write_text("READ=1")
    (tmp_path / "message.txt").write_text("Hello")
    stage.serve()
    payout, survey, doubtful, transfer = runs = [
        stage.start(*start)
        for start in [("payout", ["a"]), ("survey",), ("doubtful",), ("transfer",)]
    ]
    for run in runs:
        stage.requests(run)
    commands = [
        ["start", "transfer"],
        ["runs"],
        ["inbox"],
        ["show", payout.id],
        ["send", payout.id, "@message.txt"],
        ["notify", payout.id, "settled"],
        ["schedules"],
        ["approve", payout.id],
        ["watch", payout.id],
        ["fork", payout.id],
        ["answer", survey.id, "yes"],
        ["cancel", survey.id],
        ["resolve", doubtful.id, "--happened", "--result", "1"],
        ["reject", transfer.id],
        ["retry", "--since", "1h", "--dry-run"],
        ["stats"],
        ["prune", "--dry-run"],
    ]
    assert python(CLIENTS, json.dumps(commands)) == "[]\n"
