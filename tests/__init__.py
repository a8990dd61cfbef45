"""A regular package, so that no installed one named `tests` takes its place."""
