"""The requirements on a step response. They are the same for every controller of a loop."""

from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from ddpg_control.control.values import Values
from ddpg_control.schema import Schema

PEAK_NOISE_SIGMAS = 4.0
"""The typical peak of the sensor noise during a step, in standard deviations."""
JITTER_GAIN = 10.0
"""The jitter tolerance is at least the sensor's noise times this proportional gain, 1/s."""
PULSE_JITTER_FRACTION = 0.6
"""The jitter of pulses that just exceed a dead band, as a fraction of that dead band."""


class ToleranceSettings(Schema):
    """The tolerances that a user has set, in the axis's SI units. The rest keep their default."""

    band: float | None = Field(None, gt=0, description="The narrowest settling band, either side")
    band_pct: float | None = Field(None, ge=0, lt=50, description="The band, % of the step")
    overshoot_pct: float | None = Field(None, gt=0, description="% of the step")
    steady_error: float | None = Field(None, gt=0, description="Of the last second's mean")
    jitter: float | None = Field(None, gt=0, description="Standard deviation of the last commands")


class Tolerances(NamedTuple):
    """The fields are those of `ToleranceSettings`."""

    band: float
    steady_error: float
    jitter: float
    band_pct: float = 2.0
    overshoot_pct: float | None = None
    """None allows any overshoot that stays inside the settling band."""

    def compute_band(self, step: Values) -> Values:
        """Half the width of the settling band."""
        return np.maximum(self.band_pct / 100 * abs(step), self.band)

    def compute_max_overshoot(self, step: Values) -> Values:
        """The maximum overshoot, in the unit of `step`."""
        if self.overshoot_pct is None:
            return self.compute_band(step)
        return self.overshoot_pct / 100 * abs(step)

    def widen_for_noise(
        self, noise: float, rate_noise: float = 0.0, dead_band: float = 0.0, min_motion: float = 0.0
    ) -> Self:
        """Return tolerances that a sensor and a dead band permit, where the command is a rate.

        `noise` and `rate_noise` are standard deviations. `min_motion` is the axis's motion
        under the smallest command that has any effect, held for one period.
        """
        band = PEAK_NOISE_SIGMAS * noise + min_motion
        return self._replace(
            band=max(self.band, band),
            steady_error=max(self.steady_error, band / 2),
            jitter=max(
                self.jitter, JITTER_GAIN * noise, rate_noise, PULSE_JITTER_FRACTION * dead_band
            ),
        )

    def apply_settings(self, settings: ToleranceSettings | None) -> Self:
        return self._replace(**settings.model_dump(exclude_none=True)) if settings else self
