"""The one loop that relaxes and solves, and the searches that choose its next step."""
