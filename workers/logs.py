"""The run's id on log records."""

from __future__ import annotations

import logging
from functools import cache
from typing import Any

from temporalio import activity, workflow


@cache
def label_logs() -> None:
    """Give every record `surefoot_run_id`, and end Surefoot's own messages with it."""
    make = logging.getLogRecordFactory()

    def labelled(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        record.surefoot_run_id = _run_id()
        return record

    logging.setLogRecordFactory(labelled)
    logging.getLogger("surefoot").addFilter(_name_the_run)


def _run_id() -> str:
    if activity.in_activity():
        return activity.info().workflow_id or ""
    return workflow.info().workflow_id if workflow.in_workflow() else ""


def _name_the_run(record: logging.LogRecord) -> bool:
    run_id = getattr(record, "surefoot_run_id", "")
    if run_id and f"run {run_id}" not in (message := record.getMessage()).replace("Run ", "run "):
        record.msg, record.args = f"{message} (run {run_id})", ()
    return True
