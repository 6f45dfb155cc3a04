/* Balance a simulated pole with an exported cart-pole controller, then move the cart. */
#include <math.h>
#include <stdio.h>

#include "actor.h"

/* One period of the plant, whose state is position, velocity, angle and angle rate. */
static void advance(double *x, double force)
{
    const double cart = 1, pole = 0.1, length = 0.5, h = ACTOR_PERIOD / 10;
    for (int k = 0; k < 10; k++) {
        double s = sin(x[2]), c = cos(x[2]);
        double push = (force + pole * length * x[3] * x[3] * s) / (cart + pole);
        double turn = (9.8 * s - c * push) / (length * (4.0 / 3 - pole * c * c / (cart + pole)));
        x[0] += h * x[1];
        x[1] += h * (push - pole * length * turn * c / (cart + pole));
        x[2] += h * x[3];
        x[3] += h * turn;
    }
}

int main(void)
{
    double x[ACTOR_OBSERVATIONS] = {-1, 0, 0.3, 0}, action[ACTOR_ACTIONS];
    const double aside[ACTOR_TARGETS] = {0.5, 0, 0, 0};
    actor_state state;

    actor_reset(&state);
    for (int k = 1; k <= 1500; k++) {
        actor(&state, x, k <= 750 ? NULL : aside, action);
        advance(x, action[0]);
        if (k % 750 == 0) printf("position %.4f m, angle %.4f rad\n", x[0], x[2]);
    }
    return 0;
}
