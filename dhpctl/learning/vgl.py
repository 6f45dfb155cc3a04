"""The default learner."""

import math
import os
import time
import numpy as np

from dhpctl.learning import batch
from dhpctl.learning.graph import Graph, GATE
from dhpctl.learning.heads import Weights
from dhpctl.learning.network import layout, matrices
from dhpctl.learning.optimiser import Optimiser
from dhpctl.learning.plan import local_design, make_plan
from dhpctl.learning.rollouts import Routines, rollout
from dhpctl.native.compiler import compile_routines
from dhpctl.native.kernels import bind
from dhpctl.native.pinning import pin
from dhpctl.native.packs import lanes, tape

LANES = 32
def K(name, default):
    return type(default)(os.environ.get(name, default))


class Trainer:
    def __init__(self, graph, seed):
        self.graph = g = graph
        self.code = compile_routines(g.routines(), LANES)
        self.rng = np.random.default_rng(seed)
        self.local = local_design(g, g.problem.steady)
        self.plan = plan = make_plan(g, self.local)
        h, hc = K("H", 32), K("HC", 32)
        self.actor = Weights.zeros(layout([g.features, *[h]*K("D",2), g.actions], True), g.states)
        self.critic = Weights.zeros(layout([g.features, *[hc]*K("DC",2), g.states], True), g.states)
        self.best = self.actor._replace(weights=self.actor.weights.copy(), law=self.local.gain.astype(np.float32))
        self.actor.law[:] = plan.gain
        self.critic.law[:] = 2 * plan.value
        self.actor.scale[:] = K("AS", 1.0) * np.maximum(np.linalg.norm(plan.gentle_gain, axis=1) / 3**.5, 1) ** K("AP", 0.5)
        s = 2 * np.linalg.norm(plan.gentle_value, axis=1) / 3**.5
        self.critic.scale[:] = np.maximum(s, K("SF", 0.02) * s.max())
        self.T = K("T", 24)
        c = g.constants(plan.settings)
        self.r, self.e = (rollout(g, Routines(*self.code.addresses), c, plan.settings.substeps, self.actor, self.critic, (T, LANES)) for T in (self.T, 1))
        self.r.steady_costate[:] = plan.steady_costate
        self.pr, self.pe = pin(self.r), pin(self.e)
        self.age = tape(1, 1, LANES)
        self.pool = tape(64, g.states, LANES)
        self.tests = tape(K("NT", 16), g.states, LANES)
        self.draw(self.tests, 1)
        self.horizon = max(8 * plan.settling, 200)
        self.reset(plan.gentle_gain * K("INIT", 1.0))
        self.tuning = batch.Tuning(0.,0.,0., K("TRUST", 4.0), K("FLOOR", 0.1), K("ALPHA", 1.0), K("LEAK", 1.0), K("RESTART", 0.7) **2 * GATE**2, K("HUBER", 0.5), K("DECAY", 0.0))
        self.gradients = bind(batch.gradients, self.pr, self.pool, 0, self.age, self.tuning)
        self.trial(self.tests)

    def reset(self, gain):
        g, p = self.graph, self.graph.problem
        per = np.ones(g.states); per[np.flatnonzero(p.wraps)] = (np.minimum(p.scale, 1) / p.scale)[p.wraps]
        for w, law in ((self.actor, gain), (self.critic, 2 * self.plan.gentle_value)):
            *hidden, out = matrices(w.layers, w.weights)
            for m in hidden:
                m[:] = self.rng.normal(size=m.shape) * K("W0", 1.0) / m.shape[1] ** .5
            out[:] = 0
            out[:, 1:1 + g.states] = law * per / w.scale[:, None]
        self.opt = [Optimiser(w.layers, w.weights) for w in (self.actor, self.critic)]
        lanes(self.age)[:] = 1e9

    def draw(self, pool, radius):
        p, g = self.graph.problem, self.graph
        st = self.plan.settings.steady
        box = (np.clip(p.range, *p.bounds) - st.state) / p.scale * p.relevant
        box = np.hstack([box, ((p.limits - st.action) / p.action_scale)[:, g.slewed]])[:, :, None]
        shape = lanes(pool).shape
        u = np.clip(self.rng.random(shape, dtype=np.float32) * 1.1 - 0.05, 0, 1)
        e = box[0] + u * (box[1] - box[0])
        one = (shape[0], 1, shape[2])
        shrink = np.where(self.rng.random(shape) < K("SPARSE", 0.3), self.rng.random(shape) ** 2, 1)
        lanes(pool)[:] = e * shrink * np.minimum(self.rng.random(one) * K("RAD", 3.0) + .05, 1) * radius

    def trial(self, starts, detours=None):
        g = self.graph
        res = tape(len(starts), 3 + g.states, LANES)
        batch.trials(self.pe, starts, tape(len(starts), 1 + g.actions, LANES) if detours is None else detours, self.horizon, res)
        r = lanes(res).transpose(1, 0, 2).reshape(3 + g.states, -1).astype(float)
        last = np.nan_to_num(r[3:]).clip(-100, 100)
        cost = np.where(r[1] > 0, r[0] + (last * (self.plan.value @ last)).sum(0), np.inf)
        return cost, r[2]

    def train(self, log=None):
        best, steps = self.trial(self.tests)
        self.best.weights[:] = self.actor.weights
        n = 0
        H = self.plan.settling
        for length in map(int, K("STAGES", "200,600,2200").split(",")):
            for i in range(length):
                if n % 64 == 0:
                    self.draw(self.pool, min(1, K("R0", 0.5) + n / 200))
                f = i / length
                rate = K("LR", 0.01) * min(1, (1 - f) / K("COOL", 0.7) + 0.01) / (1 + n / K("LRD", 3000.))**.5
                disc = 1 - 1 / (H * min(K("G0", 0.5) * (1 + n / K("GN", 100.)), K("G1", 10.0)))
                tuning = self.tuning._replace(discount=disc, trace=K("TRACE", 0.95), horizon=K("AGE", 2.0) * H)
                self.gradients(self.pr, self.pool, n % 64, self.age, tuning)
                self.opt[0].step(self.r.actor.net.gradient, rate)
                self.opt[1].step(self.r.critic.net.gradient, rate * K("CLR", 1.0))
                n += 1
                if i == length - 1 or (i + 1) % max(length // 8, 100) == 0:
                    cost, steps = self.trial(self.tests)
                    gain = advantage(cost, best)
                    if gain > 0:
                        best = cost
                        self.best.weights[:] = self.actor.weights
                    if K("V", 0):
                        ok = np.isfinite(cost)
                        print(n, f"gain {gain:.4f} safe {ok.mean():.3f} arrived {(ok & (steps < self.horizon)).mean():.3f} median {np.median(cost):.4f} steps {np.percentile(steps[ok], 90)}")
            if log: log(n)


def advantage(new, old):
    both = np.isfinite(new) & np.isfinite(old)
    held = np.isfinite(new).sum() - np.isfinite(old).sum()
    if not both.any(): return held / len(new)
    a, b = new[both], old[both]
    usual = np.median(np.abs(np.minimum(a, b))) + 1e-9
    return (held + np.sum((b - a) / ((np.maximum(abs(a), abs(b)) + usual) / 2))) / len(new)
