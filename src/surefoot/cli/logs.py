"""Where log records go: to a worker's log, or between the lines of a run."""

from __future__ import annotations

import logging
import time
import traceback
from collections.abc import Callable
from typing import Any

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from surefoot.cli.render.json_output import json_text
from surefoot.history.stalls import explain_stall
from surefoot.records.base import visible

logger = logging.getLogger("surefoot.worker")

_INTERNAL_MODULES = ("surefoot.", "asyncio.", "concurrent.")


def log_as_worker(level: str, *, as_json: bool = False) -> None:
    """`level` is that of Surefoot and of the app. Libraries that chatter say less."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    for name in ("temporalio", "httpx", "httpx2", "mcp"):
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    core = logging.getLogger("temporalio.core")
    if logging.root.level > logging.DEBUG:
        core.addFilter(_keep_core_record)
    _set_core_logging(LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(core)))


def log_briefly(say: Callable[[str], object]) -> None:
    """Warnings become one line each, and none comes twice in a row."""
    logging.basicConfig(level=logging.WARNING, handlers=[_OneLineHandler(say)], force=True)
    # Temporal logs each attempt at an activity or a task that fails. The run says what came of it.
    logging.getLogger("temporalio").setLevel(logging.CRITICAL)
    _set_core_logging(LoggingConfig("off"))


def _set_core_logging(config: LoggingConfig) -> None:
    """Left alone, the SDK's native core writes to the standard output."""
    runtime = Runtime(telemetry=TelemetryConfig(logging=config))
    Runtime.set_default(runtime, error_if_already_set=False)


def _keep_core_record(record: logging.LogRecord) -> bool:
    """Of the core's warnings, only a stalled run needs a person. The rest are retried."""
    if "Failing workflow task" not in record.getMessage():
        return record.levelno >= logging.ERROR
    fields = getattr(getattr(record, "temporal_log", None), "fields", {})
    why = explain_stall(str(fields.get("failure")))
    record.msg, record.args = f"Execution {fields.get('run_id')} is stalled: {why}", ()
    return True


def _run_id(record: logging.LogRecord) -> str:
    return getattr(record, "surefoot_run_id", "")


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        """From the first frame that is not in Surefoot's or asyncio's own code."""
        kind, error, frames = ei
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(
            _INTERNAL_MODULES
        ):
            frames = frames.tb_next
        return super().formatException((kind, error, frames) if frames else ei)


class _TextFormatter(_Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        run = f"[{run_id}] " if (run_id := _run_id(record)) else ""
        when = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{when} {record.levelname:7} {run}{record.message}"

    def format(self, record: logging.LogRecord) -> str:
        # Indented, a line that a model wrote cannot pass for a record of its own.
        return visible(super().format(record)).replace("\n", "\n    ")


class _JsonFormatter(_Formatter):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S')}.{record.msecs:03.0f}Z",
            "level": record.levelname,
            "logger": record.name,
            "run_id": _run_id(record),
            "message": record.getMessage(),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        return json_text({name: value for name, value in entry.items() if value}, indent=None)


class _OneLineHandler(logging.Handler):
    def __init__(self, say: Callable[[str], object]) -> None:
        super().__init__()
        self._say = say
        self._last = ""

    def emit(self, record: logging.LogRecord) -> None:
        said = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            said += f": {type(error).__name__}: {error}"
            for frame in traceback.extract_tb(error.__traceback__)[-1:]:
                said += f" ({frame.filename}, line {frame.lineno})"
        if said != self._last:
            self._last = said
            self._say(said)
