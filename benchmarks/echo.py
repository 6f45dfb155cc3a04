"""A bare pyzmq and msgpack echo: the floor under any round trip. Prints its endpoint.

Its argument is the nice value to take, where that is allowed.
"""

import os
import sys
from contextlib import suppress

import msgpack
import zmq

if __name__ == "__main__":
    with suppress(PermissionError):
        os.nice(int(sys.argv[1]))
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.bind("tcp://127.0.0.1:*")
    print(socket.getsockopt_string(zmq.LAST_ENDPOINT), flush=True)
    while True:
        identity, message = socket.recv(), msgpack.unpackb(socket.recv())
        socket.send(identity, zmq.SNDMORE)
        if message["type"] == "state":
            reply = {"type": "action", "seq": message["seq"], "action": [0.0], "mode": "actor"}
        else:
            reply = {"type": "welcome", "protocol": 1, "safe": [0.0]}
        socket.send(msgpack.packb(reply))
