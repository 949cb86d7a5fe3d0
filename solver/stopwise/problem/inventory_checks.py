"""What a contract with an inventory, or with several rights, cannot be combined with."""

from stopwise.contracts.script import Script
from stopwise.models.capabilities import GivenPaths
from stopwise.models.protocol import Model
from stopwise.problem.spacing import MOST_LEVEL_DATES, MOST_LEVELS, fewest_levels, minute_volume
from stopwise.spec import Request, invalid


def check_inventory(script: Script, model: Model, request: Request) -> None:
    assert script.inventory
    subject = "several rights" if script.inventory.counts_rights else "an inventory"
    if script.running:
        raise invalid("/contract/running", f"With {subject}, pay this by an event")
    if script.exit and script.exit.pay:
        raise invalid("/contract/exit/pay", f"With {subject}, a random exit cannot pay")
    if script.barriers:
        raise invalid("/contract", f"With {subject}, a barrier must be watched on dates, and not continuously")
    if isinstance(model, GivenPaths):
        raise invalid("/model/type", f"A contract with {subject} needs a model, and the caller's own paths are not one")
    if refused := [name for name in request.outputs if name != "greeks"]:
        raise invalid(
            "/outputs", f"With {subject} there is no {refused[0]} report. The result's `inventory` has volumes"
        )
    if volume := minute_volume(script.inventory):
        raise invalid("/contract", f"A volume of {volume:g} is too small beside the stock to be told from 0: write 0")
    if not fewest_levels(script.inventory):
        limits = f"{MOST_LEVELS:,} levels and {MOST_LEVEL_DATES:,} levels x dates"
        raise invalid("/contract", f"Neither these volumes nor any rounding of them fits in {limits}")
