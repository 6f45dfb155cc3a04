// Plays the recorded frames of a pole, on a cart or on a fixed pivot.
"use strict";

function unpacked({ dtype, bdata }) {
  const bytes = Uint8Array.from(atob(bdata), (letter) => letter.charCodeAt(0));
  return new (dtype === "f4" ? Float32Array : Float64Array)(bytes.buffer);
}

function frameAt(times, time) {
  let low = 0;
  for (let high = times.length; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle;
    else high = middle;
  }
  return low;
}

function stroke(pen, colour, width, ...ends) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
  pen.beginPath();
  pen.moveTo(ends[0], ends[1]);
  pen.lineTo(ends[2], ends[3]);
  pen.stroke();
}

function disc(pen, colour, x, y, radius) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function track(pen, width, ground, scale, centre) {
  stroke(pen, "#9aa5b1", 2, 0, ground, width, ground);
  const step = 10 ** Math.ceil(Math.log10(60 / scale));
  Object.assign(pen, { fillStyle: "#616e7c", textAlign: "center" });
  const first = Math.ceil((centre - (width / 2 - 20) / scale) / step);
  for (let tick = first; (tick * step - centre) * scale < width / 2 - 20; tick++) {
    const x = width / 2 + (tick * step - centre) * scale;
    stroke(pen, "#9aa5b1", 1, x, ground, x, ground + 6);
    pen.fillText(`${+(tick * step).toPrecision(6)} m`, x, ground + 20);
  }
}

function project(film) {
  const reel = JSON.parse(film.querySelector("script").textContent);
  const [canvas, button, slider, clock, speed] = ["canvas", "button", "input", "output", "select"].map(
    (name) => film.querySelector(name),
  );
  for (const run of reel.runs) {
    for (const key in run) if (run[key].bdata) run[key] = unpacked(run[key]);
  }
  const longest = Math.max(...reel.runs.map((run) => run.length.reduce((a, b) => Math.max(a, b))));
  const onCart = "position" in reel.runs[0];
  slider.max = Math.max(...reel.runs.map((run) => run.time.at(-1)));

  function paint() {
    const { clientWidth: width, clientHeight: height } = canvas;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    const pivot = onCart ? height - 58 : height / 2;
    const scale = (pivot - 16) / longest;
    const frames = reel.runs.map((run) => frameAt(run.time, +slider.value));
    // The view follows the first cart once that nears the edge.
    const lead = onCart ? reel.runs[0].position[frames[0]] : 0;
    const room = (0.4 * width) / scale;
    const centre = lead - Math.min(Math.max(lead, -room), room);
    if (onCart) track(pen, width, pivot + 30, scale, centre);
    else {
      pen.setLineDash([4, 5]);
      stroke(pen, "#9aa5b1", 1, width / 2, pivot, width / 2, 4);
      pen.beginPath();
      pen.arc(width / 2, pivot, longest * scale, 0, 2 * Math.PI);
      pen.stroke();
      pen.setLineDash([]);
    }
    reel.runs.forEach((run, index) => {
      const [angle, length] = [run.angle[frames[index]], run.length[frames[index]] * scale];
      const x = width / 2 + (onCart ? (run.position[frames[index]] - centre) * scale : 0);
      Object.assign(pen, { fillStyle: run.colour, textAlign: "left", globalAlpha: 1 });
      pen.fillText(run.label, 0, 14 + 16 * index);
      pen.globalAlpha = reel.runs.length > 1 ? 0.7 : 1;
      if (onCart) {
        pen.fillRect(x - 34, pivot - 4, 68, 24);
        for (const side of [-20, 20]) disc(pen, "#323f4b", x + side, pivot + 22, 7);
      }
      stroke(pen, run.colour, 7, x, pivot, x + length * Math.sin(angle), pivot - length * Math.cos(angle));
      disc(pen, "#323f4b", x, pivot, 5);
    });
    clock.value = `${(+slider.value).toFixed(2)} s`;
  }

  let request = null;
  function pause() {
    cancelAnimationFrame(request);
    [request, button.textContent] = [null, "Play"];
  }
  function play(before) {
    request = requestAnimationFrame((now) => {
      slider.value = +slider.value + (speed.value * (now - (before ?? now))) / 1000;
      paint();
      if (+slider.value < slider.max - 1e-9) play(now);
      else pause();
    });
  }
  button.addEventListener("click", () => {
    if (request !== null) return pause();
    if (+slider.value >= slider.max - 1e-9) slider.value = 0;
    button.textContent = "Pause";
    play();
  });
  slider.addEventListener("input", paint);
  new ResizeObserver(paint).observe(canvas);
  // It starts by itself when it is first seen.
  const watcher = new IntersectionObserver(([{ isIntersecting }]) => {
    if (!isIntersecting) return;
    watcher.disconnect();
    if (request === null && !matchMedia("(prefers-reduced-motion)").matches) button.click();
  });
  watcher.observe(canvas);
}
