# The learner of Lendaris and Shannon on their Theta-X task: per-sample DHP on the live plant,
# from random weights. It drops the pole a few times, then balances it.
# Try --set learner.strategy=1 or 2.
period: 0.0125
duration: 540
observations:
  position: {range: [-5, 5], weight: 0.002, unit: m}
  velocity: {range: [-4, 4], unit: m/s}
  angle: {range: [-0.4, 0.4], weight: 0.25, limits: [-1.57, 1.57], unit: rad}
  angle_rate: {range: [-1.5, 1.5], unit: rad/s}
actions:
  force: {limits: [-25, 25], weight: 0, unit: N}
model: cartpole
learner: {method: dhp, strategy: 4, actor_gain: 0.1, critic_gain: 0.07, initial_weights: 0.03}
plant:
  episode: 30
  start:   # 5, -10, 8, -5, 10 and -8 degrees
    - {angle: 0.0873}
    - {angle: -0.1745}
    - {angle: 0.1396}
    - {angle: -0.0873}
    - {angle: 0.1745}
    - {angle: -0.1396}
