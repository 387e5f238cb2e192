"""What it takes to add a game form, beyond ``jaxgames.Game`` and ``jaxgames.sweeps``."""

from jaxgames.core.cuts import Cut, Gadget
from jaxgames.core.game import register_form
from jaxgames.core.structure import OpenSpielRows, Structure, Treeplex

__all__ = ["Cut", "Gadget", "OpenSpielRows", "Structure", "Treeplex", "register_form"]
