"""From a Python function to equations, integrators, steady states and linear designs."""
