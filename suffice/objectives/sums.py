"""Published objectives that are sums of others."""

from typing import Any

from suffice.objectives.base import Sum
from suffice.objectives.inverse import Inverse
from suffice.objectives.multi_step_inverse import MultiStepInverse
from suffice.objectives.self_prediction import SelfPrediction
from suffice.objectives.state import State


def acdf(**settings: Any) -> Sum:
    """The multi-step inverse, which takes the settings, with a latent forward model (Levine et al. 2024)."""
    return MultiStepInverse(**settings) + SelfPrediction()


def markov(**settings: Any) -> Sum:
    """An inverse model, and telling real successors from others (Allen et al. 2021). Both take settings."""
    return Inverse(**settings) + State(**settings)
