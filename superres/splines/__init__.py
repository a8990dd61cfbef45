"""The knots of a spline, as the spikes of its highest derivative."""
