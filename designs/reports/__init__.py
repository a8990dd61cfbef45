"""What the user gets: results, audits, run sheets and plots."""
