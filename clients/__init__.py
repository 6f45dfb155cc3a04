"""The plant-side clients. They need only pyzmq and msgpack."""

from dhpctl.clients.asynchronous import AsyncClient
from dhpctl.clients.blocking import Client
from dhpctl.clients.connection import Reply
from dhpctl.clients.messages import Refusal

__all__ = ["AsyncClient", "Client", "Refusal", "Reply"]
