period: 0.02
duration: 8
observations:
  position: {range: [-1.5, 1.5], weight: 1, limits: [-3, 3]}
  velocity: {range: [-3, 3], weight: 0.1}
  angle: {range: [-3.1416, 3.1416], weight: 2, wraps: true}
  angle_rate: {range: [-8, 8], weight: 0.05}
actions:
  force: {limits: [-10, 10], weight: 0.01}
model: cartpole
plant:
  start: {position: [-1, 1], angle: [-3.1416, 3.1416]}
