period: 0.02
duration: 40
observations:
  place: {range: [-0.4, 0.4], weight: 10, limits: [-0.5, 0.5], unit: m}
  speed: {range: [-0.3, 0.3], unit: m/s}
  tilt: {range: [-0.2, 0.2], weight: 1, unit: rad}
  tilt_rate: {range: [-0.5, 0.5], unit: rad/s}
actions:
  torque: {limits: [-0.6, 0.6], unit: N m}
model:
  source: ball.py:dynamics
  parameters: {mass: 0.1, inertia: 0.05}
plant:
  episode: 5
  start: {place: [-0.4, 0.4], tilt: [-0.2, 0.2]}
