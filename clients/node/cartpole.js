// Balance a pole for five seconds under `dhpctl serve cartpole`: node cartpole.js [ENDPOINT [KEYS]]
import { Client } from "./client.js";

// Here a real rig would write the force to its motor, and read its sensors.
function move(x, force, seconds) {
  for (let i = 0; i < 20; i++) {
    const sin = Math.sin(x[2]), cos = Math.cos(x[2]), h = seconds / 20;
    const push = (force + 0.05 * x[3] ** 2 * sin) / 1.1;
    const turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - (0.1 * cos ** 2) / 1.1));
    x[0] += h * (x[1] += h * (push - (0.05 * turn * cos) / 1.1));
    x[2] += h * (x[3] += h * turn);
  }
}

const [endpoint, keys] = process.argv.slice(2);
const observations = ["position", "velocity", "angle", "angle_rate"];
const client = await Client.open({
  endpoint, keys, plant: "node", period: 0.02, observations, actions: ["force"],
});
const state = [0, 0, 0.2, 0];
for await (const period of client.periods()) {
  if (period >= 250) break;
  const { action } = await client.control(state, period ? {} : { target: { position: 0.25 } });
  move(state, action[0], 0.02);
}
await client.close();
console.log(`position ${state[0].toFixed(4)} angle ${state[2].toFixed(4)}`);
