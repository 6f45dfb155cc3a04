# Balance a pole on a cart. The controller trains on one Euler step a period, without friction;
# the plant has friction and is integrated ten times as finely with RK4.
period: 0.02
duration: 50
observations:
  position: {range: [-1.5, 1.5], weight: 1, unit: m}
  velocity: {range: [-2, 2], weight: 0.1, unit: m/s}
  angle: {range: [-0.5, 0.5], weight: 10, limits: [-1.2, 1.2], unit: rad}
  angle_rate: {range: [-2, 2], weight: 0.1, unit: rad/s}
actions:
  force: {limits: [-10, 10], weight: 0.01, unit: N}
model:
  source: cartpole
  parameters: {cart_friction: 0, pole_friction: 0}
  integrator: euler
plant:
  source: cartpole
  integrator: rk4
  episode: 10
  start:
    - {angle: 0.2}
    - {position: 1.5}
    - {position: -1, angle: -0.35}
    - {position: 1.5, angle: 0.5}
    - {position: [-1.5, 1.5], angle: [-0.5, 0.5]}
