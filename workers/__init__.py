"""The worker, the plugin for your own workers, loading an app, and telemetry."""
