/* A plant's connection to a dhpctl service. Needs libzmq and msgpack-c. See docs/protocol.md. */
#ifndef DHPCTL_H
#define DHPCTL_H

typedef struct dhpctl dhpctl;

/* The strings and lists must outlive the connection. */
typedef struct {
    const char *endpoint;
    const char *plant;
    double period;                   /* seconds */
    const char *const *observations; /* names, ended by NULL */
    const char *const *actions;      /* names, ended by NULL; at most 32 */
    int lockstep;                    /* wait for each reply, and keep no time */
    const char *keys;                /* a file from `dhpctl keys`, or NULL */
} dhpctl_settings;

/* Who chose an action. The last two are the client's own, when no reply came in time. */
typedef enum {
    DHPCTL_ACTOR,
    DHPCTL_EXPLORING,
    DHPCTL_FALLBACK,
    DHPCTL_HELD,
    DHPCTL_SAFE
} dhpctl_mode;

/* Wait up to a minute to be welcomed. On failure, say why on standard error and return NULL. */
dhpctl *dhpctl_open(const dhpctl_settings *settings);

/* Wait for the next period to begin, and return its number. Any overrun are passed over. */
long dhpctl_wait(dhpctl *client);

/* Write what to apply, before the period ends. `end` is NULL, "failed" or "timeout". */
dhpctl_mode dhpctl_control(dhpctl *client, const double *observation, const char *end,
                           double *action);

/* Change the target of the observation at `index`, from the next state on. */
void dhpctl_target(dhpctl *client, int index, double value);

/* Say goodbye, and free the client. */
void dhpctl_close(dhpctl *client);

#endif
