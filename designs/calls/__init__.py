"""The public calls. Each reads its arguments, runs the searches and the proof, and reports."""
