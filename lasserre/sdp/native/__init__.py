"""The native solver: a primal-dual interior-point method for moment problems."""
