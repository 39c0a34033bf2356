"""Fits the basis with SciPy's L-BFGS, and asks whether the loss is convex where it ends."""

from scipy.optimize import minimize

import warmstart

data = {"dim": 100, "latent_dim": 4, "means": {"modes": 8, "spread": 2.0}}
loss = {"t": [0.01, 5.0], "weighting": "noise"}

# A line search needs a smooth function, so every call takes the same samples, in float64.
function = warmstart.objective(
    data=data,
    model={"basis": {"noise": 0.3}},
    loss=loss,
    estimate={"samples": 20_000, "precision": "double"},
)
fit = minimize(
    function.loss_and_gradient, function.point, jac=True, method="L-BFGS-B", options={"ftol": 1e-14}
)

check = warmstart.hessian(
    data=data, model=function.model(fit.x), loss=loss, estimate={"samples": 1e6, "seed": 1}
)
print(f"{fit.nfev} calls, subspace error {check.subspace_error:.1e}, {check.verdict}")
