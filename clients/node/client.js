// A plant's connection to a dhpctl service. See docs/protocol.md.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { decode, encode } from "@msgpack/msgpack";
import { Dealer } from "zeromq";

const PATIENCE = 10; // periods for which the last action is held
const TIMEOUT = 60; // seconds for the welcome, and for a reply in lockstep
const RETRY = 0.5; // a request that gets no reply is sent again
const RECONNECT = 0.005;
const MARGIN = 0.05; // the share of a period that is left for acting

const now = () => performance.now() / 1000;

/** An `error` reply: `code` is for programs, and the message is for people. */
export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

function curve(file) {
  const lines = readFileSync(file, "utf8").trim().split("\n");
  const keys = Object.fromEntries(lines.map((line) => line.trim().split(/\s+/)));
  return { curveServerKey: keys.service, curvePublicKey: keys.public, curveSecretKey: keys.secret };
}

export class Client {
  /** Periods for which no reply came in time, or which went by unused. */
  misses = 0;
  /** The latest refusal that `control` rode out. */
  refusal = null;
  #socket; #hello; #welcome; #welcomed = false;
  #seq = -1; #episode = 0; #count = -1; #origin = 0; #silence = 0;
  #targets = {}; #untold = {};
  #outputs = []; // the latest actions; the first is what has just been applied

  /** Connect, and wait to be welcomed. `keys` is a file from `dhpctl keys`. */
  static async open({ endpoint = "tcp://127.0.0.1:5555", keys, clock = "realtime", ...hello }) {
    const client = new Client();
    client.#hello = { type: "hello", protocol: 1, clock, ...hello };
    client.#socket = new Dealer({
      linger: 0, immediate: true, sendTimeout: 0, ipv6: endpoint.includes("["),
      reconnectInterval: 1000 * RECONNECT, connectTimeout: 1000, tcpMaxRetransmitTimeout: 3000,
      tcpKeepalive: 1, tcpKeepaliveIdle: 1, tcpKeepaliveInterval: 1, ...(keys && curve(keys)),
    });
    try {
      client.#socket.connect(endpoint);
      if (await client.#exchange(null, now() + TIMEOUT)) return client;
      throw new Error(`no reply from ${endpoint}. Is \`dhpctl serve\` running?`);
    } catch (error) {
      client.#socket.close();
      throw error;
    }
  }

  /** Wait for each period to begin, and yield its number. Those overrun are passed over. */
  async *periods() {
    const { period, clock } = this.#hello;
    for (this.#origin ||= now(); ; yield ++this.#count) {
      if (clock === "lockstep") continue;
      while (now() < this.#end()) await sleep(1000 * (this.#end() - now()));
      const passed = Math.floor((now() - this.#end()) / period);
      this.#count += passed;
      this.#seq += passed;
      this.#silence += passed;
      this.misses += passed;
      this.#output(this.#outputs.at(-1), passed);
    }
  }

  /** Return `{action, mode}` before the period ends. With no reply, the mode is "held", then "safe". */
  async control(observation, { target, end } = {}) {
    const { period, clock } = this.#hello, seq = ++this.#seq;
    const state = {
      type: "state", episode: this.#episode, seq, time: seq * period,
      observation: Array.from(observation), applied: this.#outputs[0], ...(end && { end }),
    };
    const timed = this.#count < 0 ? now() + period : this.#end();
    const deadline = clock === "lockstep" ? now() + TIMEOUT : timed;
    Object.assign(this.#untold, target);
    let reply = await this.#exchange(state, deadline - MARGIN * period).catch((error) => {
      if (!(error instanceof Refusal)) throw error;
      if (error.code !== this.refusal?.code) console.warn(`The service refused: ${error.message}`);
      this.refusal = error;
    });
    if (now() > deadline) reply = null;
    this.#silence = reply ? 0 : this.#silence + 1;
    this.misses += !reply;
    const mode = reply?.mode ?? (this.#silence <= PATIENCE ? "held" : "safe");
    const { safe, rate_limit } = this.#welcome;
    const action = this.#outputs.at(-1).map((last, i) => {
      const wanted = reply?.action[i] ?? (mode === "safe" && safe[i] !== "hold" ? safe[i] : last);
      const reach = period * (rate_limit?.[i] ?? Infinity);
      return Math.min(Math.max(wanted, last - reach), last + reach);
    });
    this.#output(action, 1);
    if (end) {
      this.#episode++;
      this.#startEpisode();
    }
    return { action, mode };
  }

  /** Say goodbye, and close the socket. */
  async close() {
    if (this.#welcomed && (await this.#send({ type: "bye" }))) this.#socket.linger = 100;
    this.#socket.close();
  }

  #end() {
    return this.#origin + (this.#count + 1) * this.#hello.period;
  }

  #output(action, periods) {
    const length = 1 + (this.#welcome.delay ?? 0);
    const added = Array(Math.min(periods, length)).fill(action);
    this.#outputs = [...this.#outputs, ...added].slice(-length);
  }

  #startEpisode() {
    this.#silence = 0;
    this.#output(this.#welcome.idle ?? this.#welcome.safe, Infinity);
  }

  /** Return the reply to a state, or with no state the welcome; or null at the deadline. */
  async #exchange(state, deadline) {
    let due = 0;
    do {
      if (now() >= due) {
        const target = Object.keys(this.#untold).length ? { target: this.#untold } : {};
        const sent = await this.#send(this.#welcomed ? { ...state, ...target } : this.#hello);
        due = now() + (sent ? RETRY : RECONNECT);
      }
      const welcomed = this.#welcomed;
      const reply = await this.#receive(Math.min(deadline, due) - now());
      if (reply && this.#take(reply)) return reply;
      if (this.#welcomed && !state) return this.#welcome;
      if (this.#welcomed !== welcomed) due = 0;
    } while (now() < deadline);
    return null;
  }

  /** Take in a reply, and return whether it answers the latest state. Drop late ones. */
  #take(reply) {
    if ((reply.seq ?? this.#seq) !== this.#seq) return false;
    if (reply.type === "action") {
      Object.assign(this.#targets, this.#untold);
      this.#untold = {};
      return true;
    }
    if (reply.type === "welcome") {
      [this.#welcome, this.#welcomed] = [reply, true];
      this.#untold = { ...this.#targets, ...this.#untold };
      if (!this.#outputs.length) this.#startEpisode();
    } else if (reply.code === "hello_required") {
      this.#welcomed = false;
    } else if (reply.type === "error" && !(reply.code === "name_in_use" && this.#welcome)) {
      if (reply.code === "bad_target") this.#untold = { ...this.#targets };
      throw new Refusal(reply);
    }
    return false;
  }

  #send(message) {
    return this.#socket.send(encode(message)).then(() => true, orIfBusy(false));
  }

  #receive(seconds) {
    this.#socket.receiveTimeout = Math.max(Math.floor(1000 * seconds), 0);
    return this.#socket.receive().then(([frame]) => decode(frame), orIfBusy(null));
  }
}

const orIfBusy = (value) => (error) => {
  if (error.code !== "EAGAIN") throw error;
  return value;
};
