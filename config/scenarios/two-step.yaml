# The task of Fairbank and Alonso: one action, then a cost of x². Their two-weight critic learns
# under the greedy policy. Try --set learner.method=td, with and without --set learner.noise=1.
period: 1
duration: 20
observations:
  x: {range: [-1, 1]}
actions:
  a: {limits: [-1e4, 1e4]}
model: {source: "papers.py:nudge", parameters: {time: 0}, integrator: discrete}
cost: papers.py:final_distance
learner:
  method: dhp
  strategy: 1
  horizon: 2
  policy: greedy
  value: papers.py:parabola
  value_weights: 2
  initial_weights: 10
  critic_gain: 0.01
  practice: {seconds: 2, passes: 2000}
plant: {start: {x: 0}}
