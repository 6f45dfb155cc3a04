/* Balance a pole for five seconds under `dhpctl serve cartpole`: cartpole [ENDPOINT [KEYS]] */
#include <math.h>
#include <stdio.h>

#include "dhpctl.h"

/* Here a real rig would write the force to its motor, and read its sensors. */
static void move(double *x, double force, double seconds) {
    for (int i = 0; i < 20; i++) {
        double push = (force + 0.05 * x[3] * x[3] * sin(x[2])) / 1.1, h = seconds / 20;
        double turn = (9.8 * sin(x[2]) - cos(x[2]) * push) /
                      (0.5 * (4.0 / 3 - 0.1 * cos(x[2]) * cos(x[2]) / 1.1));
        x[0] += h * (x[1] += h * (push - 0.05 * turn * cos(x[2]) / 1.1));
        x[2] += h * (x[3] += h * turn);
    }
}

int main(int count, char **words) {
    const char *observations[] = {"position", "velocity", "angle", "angle_rate", NULL};
    const char *actions[] = {"force", NULL};
    dhpctl_settings settings = {.endpoint = count > 1 ? words[1] : "tcp://127.0.0.1:5555",
                                .plant = "c",
                                .period = 0.02,
                                .observations = observations,
                                .actions = actions,
                                .keys = count > 2 ? words[2] : NULL};
    dhpctl *client = dhpctl_open(&settings);
    double state[] = {0, 0, 0.2, 0}, force;
    if (!client) return 1;
    dhpctl_target(client, 0, 0.25);
    while (dhpctl_wait(client) < 250) {
        dhpctl_control(client, state, NULL, &force);
        move(state, force, settings.period);
    }
    dhpctl_close(client);
    printf("position %.4f angle %.4f\n", state[0], state[2]);
    return 0;
}
