"""How much work a fit and its summaries may take."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """Limits past which fewer draws, fewer items or a cheaper method are used.

    Work is counted in multiplications: a pass over the votes takes one per vote and class. A fit
    records its budget, so a saved fit keeps giving the same answers if these defaults change.
    """

    summary: int = 3_000_000_000
    """A summary uses evenly spaced draws past this."""
    check: int = 4_000_000
    """A check, or the regression on gold, uses evenly spaced items past this."""
    gibbs_draw: int = 10_000_000
    """Gibbs sampling adds sweeps unasked only up to this for each stored draw."""
    nuts_rerun: int = 50_000_000_000
    """NUTS repeats a run that mixed poorly only within this: a minute or two."""
    default_sweep: int = 2_000_000
    """`aggregate` uses EM if one sweep would take more."""
    default_cells: int = 62_500
    """It also uses EM past this many workers × classes²."""
    default_run: int = 100_000_000
    """Otherwise it takes as many draws as this allows, within its own bounds."""
    default_values: int = 5_500_000
    """And as many as make this many stored numbers."""
    loo_items: int = 20_000
    """`compare` uses a random sample of the items past this many."""
    loo_values: int = 20_000_000
    """Log-likelihoods are of evenly spaced draws past this many items × draws."""
