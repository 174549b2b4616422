"""A package of somebody else's, which offers ucmdist one model."""

import ucmdist
from ucmdist import Output, Parameter


@ucmdist.kernel
def stored_energy(stiffness, stretch):
    return stiffness * (stretch**2 / 2 + stretch**4 / 4)


@ucmdist.model(
    name="springs.energy",
    parameters=[Parameter("stiffness", role="member"), Parameter("stretch", role="member")],
    outputs=["energy", Output("regime", role="label")],
    default_output="energy",
    default_axes=["stiffness", "stretch"],
    figures="spring_models.figures:energies",
)
def energy(gravity: float, stiffness: float, stretch: float):
    """The energy of a spring that stiffens."""
    return stored_energy(stiffness, stretch) - gravity * stretch, stretch > 1
