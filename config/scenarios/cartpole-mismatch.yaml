# Train coarse, act fine: the model takes one Euler step of 50 ms and knows of no friction. The
# plant has friction, runs on RK4 at a tenth of that step, and is read by imperfect sensors.
# Try other periods with --set period=0.0125.
period: 0.05
duration: 60
adapt: false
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
  start: {position: [-1.5, 1.5], angle: [-0.5, 0.5]}
  noise: {velocity: 0.005, angle_rate: 0.005}
  quantisation: {position: 1e-4, angle: 1e-3}
