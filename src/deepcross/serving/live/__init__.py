"""Event tables that follow the store, so that a request sees every event that was accepted."""
