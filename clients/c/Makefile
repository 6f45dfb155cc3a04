# Debian: apt install libzmq3-dev libmsgpack-dev pkg-config. Newer releases call it msgpack-c.
MSGPACK := $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
OUT ?= cartpole
CFLAGS ?= -O2 -Wall -Wextra -pedantic

$(OUT): cartpole.c dhpctl.c dhpctl.h
	$(CC) -std=c99 $(CFLAGS) -o $@ cartpole.c dhpctl.c $(shell pkg-config --cflags --libs libzmq $(MSGPACK)) -lm
