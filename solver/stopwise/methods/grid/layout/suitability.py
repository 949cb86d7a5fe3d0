"""Whether a grid suits a deal, as far as can be told without laying one out."""

from stopwise.methods.grid.space.state import continuous_rows
from stopwise.problem.deal import Deal
from stopwise.problem.game import stops_on_ridges

MOST_AXES, MOST_ASSETS = 3, 4
"""The second is for an American basket of lognormal assets, whose explicit steps keep less."""


def count_axes(deal: Deal) -> int:
    return deal.model.factors + len(continuous_rows(deal.script))


def is_american_basket(deal: Deal) -> bool:
    """Whether one side may stop at any moment, for a payoff of several spots that has no memory and no barrier."""
    most = MOST_AXES if deal.model.longest_step else MOST_ASSETS
    script, several = deal.script, 1 < deal.model.assets == deal.model.factors <= most
    return several and bool(deal.windows) and not (script.provisions or script.barriers or script.opening)


def suits_ratios(deal: Deal) -> bool:
    """Whether axes of ratios are faster than regression. On a ridge it all but fails, since dates err as √(step)."""
    model = deal.model
    small = model.assets == 2 or (model.assets == MOST_AXES and not model.longest_step)
    return is_american_basket(deal) and (small or stops_on_ridges(deal.script))


def suits_other_axes(deal: Deal) -> bool:
    """On three of them regression is faster, unless it must extrapolate both time steps and exercise dates."""
    stepped_american = deal.style == "american" and bool(deal.model.longest_step) and deal.model.assets == 1
    return count_axes(deal) < MOST_AXES or stepped_american
