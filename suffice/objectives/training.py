"""The settings of a training run."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from suffice.encoders.neural import (
    Architecture,
)


class Training(Architecture):
    steps: PositiveInt | None = None
    """By default 2,000, or 6,000 for a recurrent encoder."""
    batch: int = Field(default=128, ge=2)
    episodes: PositiveInt | None = None
    """Whole episodes that a recurrent encoder reads at each step. By default 32, or 8 of images."""
    learning_rate: PositiveFloat = 3e-3
    bottleneck: NonNegativeFloat = 0.01
    """The price of a nat of I(Z; S), ramped in from 20% to 60% of training. At 0, z has no noise."""
    target_rate: float = Field(default=0.01, gt=0, le=1)
    """How fast the moving average follows, for objectives that use one."""

    @property
    def budget(self) -> int:
        return self.steps or (6000 if self.memory else 2000)

    def halved(self) -> Training:
        return self.changed(steps=-(-self.budget // 2))

    def budgets(self) -> Training:
        """Without the architecture, which a warm start takes from its encoder."""
        return Training(**self.model_dump(exclude=set(Architecture.model_fields)))
