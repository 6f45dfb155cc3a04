# gym-electric-motor's Cont-CC-PMSM-v0 behind its dq wrapper. It trips at 400 A in all.
# Its reward prices only the error, so the voltages are free.
period: 1e-4
observations:
  d: {range: [-400, 400], weight: 1, limits: [-400, 400], unit: A}
  q: {range: [-400, 400], weight: 1, limits: [-400, 400], unit: A}
actions:
  d_voltage: {limits: [-1, 1], weight: 0, safe: 0}
  q_voltage: {limits: [-1, 1], weight: 0, safe: 0}
model: learned
