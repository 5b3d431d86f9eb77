// The ticked rows of the Nodes screen. They belong to the tab, and outlast paging, filters and reloads.

const ticked = new Set(sessionStorage.ticked?.split(' ').filter(Boolean));
const rowBoxes = () => [...document.querySelectorAll('[data-tick]')];
let lastTicked = null; // The row from which a click with Shift extends.

function showTicks() {
  const bar = document.getElementById('ticked');
  if (!bar) return;
  const boxes = rowBoxes();
  for (const box of boxes) box.checked = ticked.has(box.value);
  const here = boxes.filter((box) => box.checked).length;
  const page = document.querySelector('[data-tick-page]');
  if (page) Object.assign(page, { checked: here === boxes.length, indeterminate: here > 0 && here < boxes.length });
  const elsewhere = ticked.size > here ? `, ${(ticked.size - here).toLocaleString('en')} not on this page` : '';
  bar.querySelector('[role=status]').textContent = `${ticked.size.toLocaleString('en')} selected${elsewhere}`;
  bar.elements.ticked.value = sessionStorage.ticked = [...ticked].join(' ');
  bar.hidden = ticked.size === 0;
}

function tick(boxes, on) {
  for (const box of boxes) on ? ticked.add(box.value) : ticked.delete(box.value);
  showTicks();
}

document.addEventListener('click', ({ target, shiftKey }) => {
  const boxes = rowBoxes();
  if (target.matches('[data-tick]')) {
    const to = boxes.indexOf(target);
    const from = shiftKey && boxes.includes(lastTicked) ? boxes.indexOf(lastTicked) : to;
    lastTicked = target;
    tick(boxes.slice(Math.min(from, to), Math.max(from, to) + 1), target.checked);
  } else if (target.matches('[data-tick-page]')) {
    tick(boxes, target.checked);
  } else if (target.closest('[data-untick]')) {
    ticked.clear();
    showTicks();
  }
});

// The arrow keys move between the rows' boxes.
document.addEventListener('keydown', (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches('[data-tick], [data-tick-page]')) return;
  const boxes = rowBoxes();
  boxes[boxes.indexOf(event.target) + step]?.focus();
  event.preventDefault();
});

document.addEventListener('muster:load', (event) => {
  showTicks();
  if (event.target.id === 'main') document.getElementById('nodes-column')?.reset();
});
