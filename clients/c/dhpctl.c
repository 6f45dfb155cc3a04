#define _GNU_SOURCE /* for ppoll */
#include "dhpctl.h"

#include <math.h>
#include <msgpack.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <zmq.h>

enum { MAX_OBSERVATIONS = 160, MAX_ACTIONS = 32, MAX_DELAY = 1000 };
enum { PATIENCE = 10 };              /* periods for which the last action is held */
static const double TIMEOUT = 60;    /* for the welcome, and for a reply in lockstep */
static const double RETRY = 0.5;     /* a request that gets no reply is sent again */
static const double RECONNECT = 0.005;
static const double MARGIN = 0.05;   /* the share of a period that is left for acting */

struct dhpctl {
    dhpctl_settings settings;
    void *context, *socket;
    msgpack_sbuffer buffer;
    int observations, actions, delay, descriptor;
    int welcomed, known, untold; /* now; ever; targets that the service may lack */
    long seq, episode, count, silence, sent;
    double origin, target[MAX_OBSERVATIONS];
    double safe[MAX_ACTIONS], idle[MAX_ACTIONS], reach[MAX_ACTIONS]; /* NAN is "hold" */
    double reply[MAX_ACTIONS], action[MAX_ACTIONS];
    double outputs[MAX_DELAY + 1][MAX_ACTIONS]; /* a ring: `sent` indexes what was just applied */
    dhpctl_mode mode;
    char refusal[256];
};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Sleep for `seconds`, or until `descriptor` stirs. zmq_poll only counts milliseconds. */
static void pause_for(double seconds, int descriptor) {
    struct timespec span = {(time_t)seconds, (long)(1e9 * fmod(seconds, 1))};
    struct pollfd watched = {descriptor, POLLIN, 0};
    if (seconds > 0) ppoll(&watched, 1, &span, NULL);
}

static void put_text(msgpack_packer *to, const char *text) {
    msgpack_pack_str(to, strlen(text));
    msgpack_pack_str_body(to, text, strlen(text));
}

static void put_number(msgpack_packer *to, const char *key, double value) {
    put_text(to, key);
    msgpack_pack_double(to, value);
}

static void put_whole(msgpack_packer *to, const char *key, long value) {
    put_text(to, key);
    msgpack_pack_long(to, value);
}

static void put_numbers(msgpack_packer *to, const char *key, const double *values, int count) {
    put_text(to, key);
    msgpack_pack_array(to, (size_t)count);
    for (int i = 0; i < count; i++) msgpack_pack_double(to, values[i]);
}

static void put_names(msgpack_packer *to, const char *key, const char *const *names, int count) {
    put_text(to, key);
    msgpack_pack_array(to, (size_t)count);
    for (int i = 0; i < count; i++) put_text(to, names[i]);
}

static void begin(dhpctl *c, msgpack_packer *to, const char *type, int fields) {
    msgpack_sbuffer_clear(&c->buffer);
    msgpack_packer_init(to, &c->buffer, msgpack_sbuffer_write);
    msgpack_pack_map(to, (size_t)fields + 1);
    put_text(to, "type");
    put_text(to, type);
}

static int send_packed(dhpctl *c) {
    return zmq_send(c->socket, c->buffer.data, c->buffer.size, ZMQ_DONTWAIT) >= 0;
}

static int send_hello(dhpctl *c) {
    msgpack_packer to;
    begin(c, &to, "hello", 6);
    put_whole(&to, "protocol", 1);
    put_text(&to, "plant");
    put_text(&to, c->settings.plant);
    put_text(&to, "clock");
    put_text(&to, c->settings.lockstep ? "lockstep" : "realtime");
    put_number(&to, "period", c->settings.period);
    put_names(&to, "observations", c->settings.observations, c->observations);
    put_names(&to, "actions", c->settings.actions, c->actions);
    return send_packed(c);
}

static int send_state(dhpctl *c, const double *observation, const char *end) {
    msgpack_packer to;
    size_t targets = 0;
    for (int i = 0; i < c->observations; i++) targets += c->untold && !isnan(c->target[i]);
    begin(c, &to, "state", 5 + (end != NULL) + (targets > 0));
    put_whole(&to, "episode", c->episode);
    put_whole(&to, "seq", c->seq);
    put_number(&to, "time", (double)c->seq * c->settings.period);
    put_numbers(&to, "observation", observation, c->observations);
    put_numbers(&to, "applied", c->outputs[c->sent], c->actions);
    if (end) put_text(&to, "end"), put_text(&to, end);
    if (targets) put_text(&to, "target"), msgpack_pack_map(&to, targets);
    for (int i = 0; targets && i < c->observations; i++)
        if (!isnan(c->target[i])) put_number(&to, c->settings.observations[i], c->target[i]);
    return send_packed(c);
}

static int is_text(msgpack_object value, const char *text) {
    return value.type == MSGPACK_OBJECT_STR && value.via.str.size == strlen(text) &&
           !memcmp(value.via.str.ptr, text, strlen(text));
}

static msgpack_object field(msgpack_object map, const char *key) {
    for (size_t i = 0; map.type == MSGPACK_OBJECT_MAP && i < map.via.map.size; i++)
        if (is_text(map.via.map.ptr[i].key, key)) return map.via.map.ptr[i].val;
    return (msgpack_object){MSGPACK_OBJECT_NIL, {0}};
}

static double number(msgpack_object value, double otherwise) {
    switch (value.type) {
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: return value.via.f64;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: return (double)value.via.u64;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return (double)value.via.i64;
    default: return otherwise;
    }
}

static double entry(msgpack_object list, int index, double otherwise) {
    int there = list.type == MSGPACK_OBJECT_ARRAY && (size_t)index < list.via.array.size;
    return there ? number(list.via.array.ptr[index], otherwise) : otherwise;
}

/* Note that `action` has gone to the plant for some periods. */
static void output(dhpctl *c, long periods) {
    for (long i = 0; i < periods && i <= c->delay; i++) {
        memcpy(c->outputs[c->sent], c->action, sizeof c->action);
        c->sent = (c->sent + 1) % (c->delay + 1);
    }
}

static void start_episode(dhpctl *c) {
    memcpy(c->action, c->idle, sizeof c->action);
    c->silence = 0;
    output(c, c->delay + 1);
}

static void take_welcome(dhpctl *c, msgpack_object welcome) {
    for (int i = 0; i < c->actions; i++) {
        c->safe[i] = entry(field(welcome, "safe"), i, NAN);
        c->idle[i] = entry(field(welcome, "idle"), i, c->safe[i]);
        c->reach[i] = c->settings.period * entry(field(welcome, "rate_limit"), i, INFINITY);
    }
    if (!c->known) {
        c->delay = (int)fmin(fmax(number(field(welcome, "delay"), 0), 0), MAX_DELAY);
        start_episode(c);
    }
    c->welcomed = c->known = c->untold = 1;
}

/* Return 1 for the action that answers the latest state, -1 for a refusal, and otherwise 0. */
static int take(dhpctl *c, msgpack_object reply) {
    msgpack_object type = field(reply, "type"), code = field(reply, "code");
    if (number(field(reply, "seq"), (double)c->seq) != (double)c->seq) return 0; /* late */
    if (is_text(type, "action")) {
        msgpack_object mode = field(reply, "mode");
        for (int i = 0; i < c->actions; i++)
            c->reply[i] = entry(field(reply, "action"), i, c->action[i]);
        c->mode = is_text(mode, "exploring")  ? DHPCTL_EXPLORING
                  : is_text(mode, "fallback") ? DHPCTL_FALLBACK
                                              : DHPCTL_ACTOR;
        c->untold = 0;
        return 1;
    }
    if (is_text(type, "welcome")) take_welcome(c, reply);
    if (is_text(code, "hello_required")) c->welcomed = 0;
    else if (is_text(type, "error") && !(is_text(code, "name_in_use") && c->known)) {
        msgpack_object words = field(reply, "message");
        char text[sizeof c->refusal] = "";
        if (words.type == MSGPACK_OBJECT_STR)
            snprintf(text, sizeof text, "%.*s", (int)words.via.str.size, words.via.str.ptr);
        if (strcmp(text, c->refusal)) fprintf(stderr, "The service refused: %s\n", text);
        strcpy(c->refusal, text);
        for (int i = 0; is_text(code, "bad_target") && i < c->observations; i++) c->target[i] = NAN;
        return -1;
    }
    return 0;
}

static int receive(dhpctl *c, int *outcome) {
    zmq_msg_t frame;
    msgpack_unpacked unpacked;
    zmq_msg_init(&frame);
    msgpack_unpacked_init(&unpacked);
    int came = zmq_msg_recv(&frame, c->socket, ZMQ_DONTWAIT) >= 0;
    if (came && msgpack_unpack_next(&unpacked, zmq_msg_data(&frame), zmq_msg_size(&frame), NULL) ==
                    MSGPACK_UNPACK_SUCCESS)
        *outcome = take(c, unpacked.data);
    msgpack_unpacked_destroy(&unpacked);
    zmq_msg_close(&frame);
    return came;
}

/* Get the reply to a state, or with no observation just be welcomed. Return as `take` does. */
static int exchange(dhpctl *c, const double *observation, const char *end, double deadline) {
    double due = 0;
    for (;;) {
        if (now() >= due) {
            int sent = c->welcomed ? send_state(c, observation, end) : send_hello(c);
            due = now() + (sent ? RETRY : RECONNECT);
        }
        /* The descriptor only signals changes, so the socket is always emptied first. */
        int outcome = 0, welcomed = c->welcomed;
        while (receive(c, &outcome))
            if (outcome) return outcome;
        if (c->welcomed && !observation) return 1;
        if (c->welcomed != welcomed) due = 0;
        if (now() >= deadline) return 0;
        pause_for(fmin(deadline, due) - now(), c->descriptor);
    }
}

static int use_keys(void *socket, const char *path) {
    char service[41], public[41], secret[41];
    FILE *file = fopen(path, "r");
    int found = file ? fscanf(file, " service %40s public %40s secret %40s", service, public, secret) : 0;
    if (file) fclose(file);
    return found == 3 && !zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, service, 41) &&
           !zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, 41) &&
           !zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, 41);
}

static dhpctl *fail(dhpctl *c, const char *cause) {
    if (cause) fprintf(stderr, "%s: %s\n", c->settings.endpoint, cause);
    dhpctl_close(c);
    return NULL;
}

dhpctl *dhpctl_open(const dhpctl_settings *settings) {
    static const int options[][2] = {
        {ZMQ_LINGER, 0},       {ZMQ_IMMEDIATE, 1},          {ZMQ_RECONNECT_IVL, 5},
        {ZMQ_TCP_MAXRT, 3000}, {ZMQ_CONNECT_TIMEOUT, 1000}, {ZMQ_TCP_KEEPALIVE, 1},
        {ZMQ_TCP_KEEPALIVE_IDLE, 1}, {ZMQ_TCP_KEEPALIVE_INTVL, 1}};
    dhpctl *c = calloc(1, sizeof *c);
    size_t size = sizeof(int);
    if (!c) return NULL;
    c->settings = *settings;
    c->seq = c->count = -1;
    c->context = zmq_ctx_new();
    c->socket = zmq_socket(c->context, ZMQ_DEALER);
    msgpack_sbuffer_init(&c->buffer);
    while (settings->observations[c->observations]) c->observations++;
    while (settings->actions[c->actions]) c->actions++;
    if (c->observations > MAX_OBSERVATIONS || c->actions > MAX_ACTIONS)
        return fail(c, "too many signals");
    for (int i = 0; i < c->observations; i++) c->target[i] = NAN;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        zmq_setsockopt(c->socket, options[i][0], &options[i][1], sizeof(int));
    if (settings->keys && !use_keys(c->socket, settings->keys))
        return fail(c, "the key file is not one from `dhpctl keys`");
    if (zmq_connect(c->socket, settings->endpoint)) return fail(c, zmq_strerror(zmq_errno()));
    zmq_getsockopt(c->socket, ZMQ_FD, &c->descriptor, &size);
    int outcome = exchange(c, NULL, NULL, now() + TIMEOUT);
    return outcome > 0 ? c : fail(c, outcome ? NULL : "no reply. Is `dhpctl serve` running?");
}

static double period_end(const dhpctl *c) {
    return c->origin + (double)(c->count + 1) * c->settings.period;
}

long dhpctl_wait(dhpctl *c) {
    if (c->settings.lockstep) return ++c->count;
    if (c->count < 0) c->origin = now();
    while (now() < period_end(c)) pause_for(period_end(c) - now(), -1);
    long passed = (long)((now() - period_end(c)) / c->settings.period);
    c->count += 1 + passed;
    c->seq += passed;
    c->silence += passed;
    output(c, passed);
    return c->count;
}

dhpctl_mode dhpctl_control(dhpctl *c, const double *observation, const char *end, double *action) {
    double period = c->settings.period, deadline = c->count < 0 ? now() + period : period_end(c);
    if (c->settings.lockstep) deadline = now() + TIMEOUT;
    c->seq++;
    int answered = exchange(c, observation, end, deadline - MARGIN * period) > 0 && now() <= deadline;
    c->silence = answered ? 0 : c->silence + 1;
    dhpctl_mode mode = answered ? c->mode : c->silence <= PATIENCE ? DHPCTL_HELD : DHPCTL_SAFE;
    for (int i = 0; i < c->actions; i++) {
        double last = c->action[i], wanted = answered ? c->reply[i] : last;
        if (mode == DHPCTL_SAFE && !isnan(c->safe[i])) wanted = c->safe[i];
        action[i] = c->action[i] = fmin(fmax(wanted, last - c->reach[i]), last + c->reach[i]);
    }
    output(c, 1);
    if (end) c->episode++, start_episode(c);
    return mode;
}

void dhpctl_target(dhpctl *c, int index, double value) {
    if (index >= 0 && index < c->observations) c->target[index] = value, c->untold = 1;
}

void dhpctl_close(dhpctl *c) {
    msgpack_packer to;
    int linger = 100;
    begin(c, &to, "bye", 0);
    if (c->welcomed && send_packed(c)) zmq_setsockopt(c->socket, ZMQ_LINGER, &linger, sizeof linger);
    zmq_close(c->socket);
    zmq_ctx_term(c->context);
    msgpack_sbuffer_destroy(&c->buffer);
    free(c);
}
