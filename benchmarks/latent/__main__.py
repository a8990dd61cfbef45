"""Run with `python -m benchmarks.latent`."""

from . import graphs, hmm

hmm.main()
graphs.main()
