"""The one problem that every entry point states, and what a caller may choose about solving it."""
