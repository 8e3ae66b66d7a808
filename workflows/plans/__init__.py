"""Reading, checking and running the plans that `PlanExecute` and `ReWOO` share."""
