import ucmdist


def energies(ds):
    figure = ucmdist.Sheet()
    figure.add_subplot().plot(ds.stretch, ds.energy.isel(gravity=0, stiffness=-1))
    return ucmdist.Plate("spring_energy", "The energy of a spring", "By its own figure.", figure)
