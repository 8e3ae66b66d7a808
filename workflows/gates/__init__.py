"""The gates that stop a run, as pure decisions. The fourth, the report, is `records.report`."""
