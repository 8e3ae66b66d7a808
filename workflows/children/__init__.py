"""Child runs: `ctx.start` and `ctx.map`, as Temporal child workflows."""
