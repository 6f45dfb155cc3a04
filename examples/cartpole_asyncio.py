"""As cartpole.py, with asyncio: cartpole_asyncio.py [ENDPOINT [KEYS]]"""

import asyncio

from cartpole import SIGNALS, WHERE, move

from dhpctl.clients import AsyncClient


async def main():
    state = [0, 0, 0.2, 0]
    async with AsyncClient("asyncio", *SIGNALS, **WHERE) as client:
        async for period in client.periods():
            if period >= 250:
                break
            reply = await client.control(state, target=None if period else {"position": 0.25})
            move(state, reply.action[0], 0.02)
    print(f"position {state[0]:.4f} angle {state[2]:.4f}")


asyncio.run(main())
