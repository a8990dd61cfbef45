from .curves.bounded_mean import BoundedMean, bounded_normal_mean
from .curves.evolution import StateEvolution, lasso_amse, state_evolution
from .curves.restricted import deviation_rate, ric_bounds, stable_recovery_threshold
from .curves.risk import (
    lq_minimax_amse,
    lq_minimax_risk,
    minimax_risk,
    minimax_tau,
    noise_sensitivity,
    soft_threshold_risk,
)
from .curves.transitions import (
    gelfand_width,
    kashin_distortion,
    lambert_threshold,
    measurements_needed,
    null_space_threshold,
    strong_threshold,
    weak_tau,
    weak_threshold,
)
from .diagnostics.bounds import (
    dantzig_bound,
    dantzig_oracle_bound,
    ideal_risk,
    isometry_bound,
    null_space_bound,
    sparsity_defect,
    sup_norm_bound,
    udp_bound,
)
from .diagnostics.constant import Constant
from .diagnostics.correlation import coherence, irrepresentability, welch_bound
from .diagnostics.expansion import expansion, udp_from_expansion
from .diagnostics.isometry import Isometry, restricted_isometry, restricted_orthogonality
from .diagnostics.nullspace import NullSpaceProperty, kernel_distortion, null_space_property
from .diagnostics.spark import spark
from .diagnostics.udp import udp_from_distortion, universal_distortion
from .diagram import PhaseDiagram, phase_diagram
from .inference.plan import PickFreezePlan
from .inference.power import SpacingSimulation, simulate_spacing, spacing_power
from .inference.screening import pick_freeze, pick_freeze_plan
from .inference.sobol import Screening
from .inference.spacing import SpacingTest, spacing_test
from .matrices import (
    bernoulli_design,
    gaussian_design,
    parvaresh_vardy_expander,
    polynomial_expander,
    rademacher_design,
    random_expander,
)
from .regression.amp import AMPFit, DivergenceError, amp
from .regression.baselines import least_squares, ridge
from .regression.lasso import constrained_lasso, lasso, sqrt_lasso, thresholded_lasso
from .regression.path import LassoPath, lasso_path
from .regression.problem import Fit
from .regression.pursuit import basis_pursuit, dantzig, noisy_basis_pursuit
from .regression.regressors import (
    ConstrainedLassoRegressor,
    DantzigRegressor,
    LassoRegressor,
    SqrtLassoRegressor,
    ThresholdedLassoRegressor,
)
from .regression.tuning import estimate_sigma, noise_quantile

__all__ = [
    "AMPFit",
    "BoundedMean",
    "Constant",
    "ConstrainedLassoRegressor",
    "DantzigRegressor",
    "DivergenceError",
    "Fit",
    "Isometry",
    "LassoPath",
    "LassoRegressor",
    "NullSpaceProperty",
    "PhaseDiagram",
    "PickFreezePlan",
    "Screening",
    "SpacingSimulation",
    "SpacingTest",
    "SqrtLassoRegressor",
    "StateEvolution",
    "ThresholdedLassoRegressor",
    "amp",
    "basis_pursuit",
    "bernoulli_design",
    "bounded_normal_mean",
    "coherence",
    "constrained_lasso",
    "dantzig",
    "dantzig_bound",
    "dantzig_oracle_bound",
    "deviation_rate",
    "estimate_sigma",
    "expansion",
    "gaussian_design",
    "gelfand_width",
    "ideal_risk",
    "irrepresentability",
    "isometry_bound",
    "kashin_distortion",
    "kernel_distortion",
    "lambert_threshold",
    "lasso",
    "lasso_amse",
    "lasso_path",
    "least_squares",
    "lq_minimax_amse",
    "lq_minimax_risk",
    "measurements_needed",
    "minimax_risk",
    "minimax_tau",
    "noise_quantile",
    "noise_sensitivity",
    "noisy_basis_pursuit",
    "null_space_bound",
    "null_space_property",
    "null_space_threshold",
    "parvaresh_vardy_expander",
    "phase_diagram",
    "pick_freeze",
    "pick_freeze_plan",
    "polynomial_expander",
    "rademacher_design",
    "random_expander",
    "restricted_isometry",
    "restricted_orthogonality",
    "ric_bounds",
    "ridge",
    "simulate_spacing",
    "soft_threshold_risk",
    "spacing_power",
    "spacing_test",
    "spark",
    "sparsity_defect",
    "sqrt_lasso",
    "stable_recovery_threshold",
    "state_evolution",
    "strong_threshold",
    "sup_norm_bound",
    "thresholded_lasso",
    "udp_bound",
    "udp_from_distortion",
    "udp_from_expansion",
    "universal_distortion",
    "weak_tau",
    "weak_threshold",
    "welch_bound",
]
