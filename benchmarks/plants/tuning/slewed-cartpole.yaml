period: 0.02
duration: 10
observations:
  position: {range: [-1.5, 1.5], weight: 1, unit: m}
  velocity: {range: [-2, 2], weight: 0.1}
  angle: {range: [-0.5, 0.5], weight: 10, limits: [-1.2, 1.2]}
  angle_rate: {range: [-2, 2], weight: 0.1}
actions:
  force: {limits: [-10, 10], weight: 0.01, rate_limit: 60}
model:
  source: cartpole
  parameters: {length: 0.5, mass: 0.1}
plant:
  start: {position: [-1.5, 1.5], angle: [-0.3, 0.3]}
