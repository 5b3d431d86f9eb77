// The screen Job: the map of a large job's targets, and the scrolling of its output.

// Each state has a shape as well as a colour. A shape is drawn in the unit square.
const polygon = (...points) => (pen) => {
  for (let i = 0; i < points.length; i += 2) pen.lineTo(points[i], points[i + 1]);
  pen.fill();
};
const disc = (radius) => (pen) => {
  pen.arc(.5, .5, radius, 0, 2 * Math.PI);
  pen.fill();
};
const strokes = (path, width) => (pen) => {
  pen.lineWidth = width;
  pen.stroke(new Path2D(path));
};
const shapes = {
  ok: (pen) => {
    pen.globalAlpha = .7;
    pen.roundRect(0, 0, 1, 1, .2);
    pen.fill();
  },
  failed: strokes('M.08 .08 .92 .92M.92 .08 .08 .92', .32),
  denied: polygon(.5, -.05, 1.05, .5, .5, 1.05, -.05, .5),
  silent: polygon(.5, 0, 1.05, 1, -.05, 1),
  down: strokes('M0 .5H1', .34),
  skipped: strokes('M.1 .9 .9 .1', .24),
  queued: strokes('M.5 .12a.38 .38 0 1 0 .001 0z', .24),
  running: disc(.46),
  pending: disc(.2),
};

function drawShape(canvas, state, size, colour) {
  canvas.width = canvas.height = size;
  const pen = canvas.getContext('2d');
  pen.scale(size, size);
  pen.fillStyle = pen.strokeStyle = colour;
  shapes[state]?.(pen);
  return canvas;
}

// The counts are the map's legend, and give each state's colour in the current theme.
function drawLegend() {
  const colours = {};
  for (const canvas of document.querySelectorAll('#job-counts canvas')) {
    const colour = colours[canvas.dataset.shape] = getComputedStyle(canvas).color;
    if (canvas.colour !== colour) drawShape(canvas, canvas.dataset.shape, 42, canvas.colour = colour);
  }
  return colours;
}

// drawMap draws the cells that have changed, or all of them after a change of size or theme.
function drawMap() {
  const map = document.getElementById('job-map');
  if (!map) return;
  const canvas = map.querySelector('canvas');
  const { cells, current } = map.dataset;
  const states = map.dataset.states.split(' ');
  const colours = drawLegend();
  const scale = devicePixelRatio;
  const width = map.clientWidth;
  const pitch = Math.round(scale * Math.max(4, Math.min(22, Math.sqrt(width * 190 / cells.length))));
  const columns = Math.max(1, Math.floor(width * scale / pitch));
  const size = pitch - Math.max(1, Math.round(pitch / 6));
  const ink = getComputedStyle(map).color;
  const layout = [pitch, columns, cells.length, ink, current].join();
  if (canvas.layout !== layout) {
    Object.assign(canvas, {
      layout, columns, drawn: '', sprites: {},
      width: columns * pitch, height: Math.ceil(cells.length / columns) * pitch,
    });
    canvas.style.width = canvas.width / scale + 'px';
  }
  const pen = canvas.getContext('2d');
  for (let i = 0; i < cells.length; i++) {
    if (cells[i] === canvas.drawn[i]) continue;
    const code = cells.charCodeAt(i);
    const state = states[(code & 31) - 1];
    const x = i % columns * pitch;
    const y = Math.floor(i / columns) * pitch;
    canvas.sprites[state] ??= drawShape(document.createElement('canvas'), state, size, colours[state]);
    pen.clearRect(x, y, size, size);
    pen.globalAlpha = code < 97 ? .16 : 1; // A capital stands for a target that the filter leaves out.
    pen.drawImage(canvas.sprites[state], x, y);
    if (String(i) !== current) continue;
    Object.assign(pen, { globalAlpha: 1, strokeStyle: ink, lineWidth: 2 });
    pen.strokeRect(x + 1, y + 1, size - 2, size - 2);
  }
  canvas.drawn = cells;
}

// targetUnder returns the index of the target under the pointer, or -1.
function targetUnder(event) {
  const canvas = event.target;
  if (!canvas.matches?.('#job-map canvas')) return -1;
  const pitch = canvas.getBoundingClientRect().width / canvas.columns; // The page may have shrunk the canvas.
  const column = Math.min(Math.floor(event.offsetX / pitch), canvas.columns - 1);
  const index = Math.floor(event.offsetY / pitch) * canvas.columns + column;
  return index < canvas.drawn.length ? index : -1;
}

document.addEventListener('pointermove', (event) => {
  const tip = document.getElementById('job-tip');
  const index = targetUnder(event);
  if (!tip || tip.index === index) return;
  tip.index = index;
  tip.hidden = true;
  clearTimeout(tip.timer);
  if (index < 0) return;
  const { offsetX, offsetY } = event;
  tip.timer = setTimeout(async () => {
    await muster.load(tip, tip.parentElement.dataset.targets + index).catch(() => tip.index = -1);
    if (tip.index !== index || !tip.isConnected) return;
    tip.hidden = false;
    tip.style.left = Math.max(0, Math.min(offsetX + 8, tip.parentElement.clientWidth - tip.offsetWidth)) + 'px';
    tip.style.top = offsetY + 16 + 'px';
  }, 60);
});

document.addEventListener('click', (event) => {
  const index = targetUnder(event);
  if (index < 0) return;
  const address = new URL(event.target.parentElement.dataset.link, location.href);
  address.searchParams.set('at', index);
  muster.navigate(address);
});

// placeLog keeps a following log at its end, and shows another window of lines from its start.
function placeLog() {
  const log = document.getElementById('job-log');
  if (!log) return;
  const { follows, start, total } = log.dataset;
  const place = follows === undefined ? start : 'end of ' + total;
  if (log.place === place) return;
  if (!log.isPinning) log.scrollTop = follows === undefined ? 0 : log.scrollHeight;
  log.isPinning &&= follows !== undefined;
  log.place = place;
  log.placedAt = log.scrollTop;
}

// Scrolling up in a growing log pins the window, so that the lines stay while they are read.
document.addEventListener('scroll', ({ target: log }) => {
  if (log.id !== 'job-log' || log.dataset.follows !== 'live' || log.isPinning) return;
  if (log.scrollHeight - log.scrollTop - log.clientHeight < 40 || log.scrollTop >= log.placedAt) return;
  log.isPinning = true;
  const address = new URL(location.href);
  address.searchParams.set('line', log.dataset.start);
  if (!address.searchParams.has('node')) address.searchParams.set('tab', 'output');
  muster.navigate(address, { replace: true });
}, true);

document.addEventListener('muster:load', ({ target }) => {
  if (target.id === 'job-end' && target.textContent) return muster.refresh();
  drawMap();
  placeLog();
});
addEventListener('resize', drawMap);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', drawMap);
new MutationObserver(drawMap).observe(document.documentElement, { attributeFilter: ['data-theme'] });
