# The learner of Lendaris and Shannon on their Theta-only task: the cart may go where it likes,
# and neither network is told of it. It drops the pole a few times, then balances it.
period: 0.0125
duration: 540
observations:
  position: {range: [-5, 5], unit: m}
  velocity: {range: [-4, 4], unit: m/s}
  angle: {range: [-0.4, 0.4], weight: 0.25, limits: [-1.57, 1.57], unit: rad}
  angle_rate: {range: [-1.5, 1.5], unit: rad/s}
actions:
  force: {limits: [-25, 25], weight: 0, unit: N}
model: cartpole
learner:
  method: dhp
  strategy: 4
  actor_gain: 0.1
  critic_gain: 0.07
  initial_weights: 0.03
  actor_inputs: [angle, angle_rate]
  critic_inputs: [angle, angle_rate]
plant:
  episode: 30
  start:   # 5, -10, 8, -5, 10 and -8 degrees
    - {angle: 0.0873}
    - {angle: -0.1745}
    - {angle: 0.1396}
    - {angle: -0.0873}
    - {angle: 0.1745}
    - {angle: -0.1396}
