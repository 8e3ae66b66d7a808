# docs/temporal.md gives what these are worth.
history.transferProcessorMaxPollRPS:
  - value: 1000
system.enableActivityEagerExecution:
  - value: true
# Workers start as soon as SurefootWaiting is registered, and should find it.
system.forceSearchAttributesCacheRefreshOnRead:
  - value: true
