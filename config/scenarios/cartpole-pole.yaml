# The adaptation test of Lendaris and Shannon: the pole's length and mass jump 2.5 times,
# unannounced, just as it is knocked 10 degrees over. Run it with `dhpctl test`.
period: 0.02
duration: 25
observations:
  position: {range: [-1.5, 1.5], weight: 1, unit: m}
  velocity: {range: [-2, 2], weight: 0.1, unit: m/s}
  angle: {range: [-0.5, 0.5], weight: 10, limits: [-1.2, 1.2], unit: rad}
  angle_rate: {range: [-2, 2], weight: 0.1, unit: rad/s}
actions:
  force: {limits: [-10, 10], weight: 0.01, unit: N}
model:
  source: cartpole
  parameters: {length: 0.5, mass: 0.1}
  estimate: [length, mass]
plant:
  start: {position: [-0.5, 0.5], angle: [-0.1, 0.1]}
  events:
    - {time: 10, parameters: {length: 1.25, mass: 0.25}, state: {angle: 0.1745}}
    - {time: 17, state: {angle: -0.1745}}
test: {failures: 0, recovery: 5}
